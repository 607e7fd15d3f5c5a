#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "model/launch.h"

namespace prof {

/// What can keep a launch from opening a result, in the order in which a launch meets them.
enum class RejectReason : uint8_t {
  kKernelName,
  kKernelId,
  kStopped,
  kNvtx,
  kRangeFilter,
  kCollective,
  kCallStack,
  kCaptured,  ///< Into a graph, whose launches count by themselves.
  kRank,
  kDevice,
  kBeforeMatch,
  kInvocation,
  kSkip,
};
inline constexpr size_t kHurdles = static_cast<size_t>(RejectReason::kSkip) + 1;

struct SeenRange {
  NvtxRange range;
  bool pushed = false;  ///< Otherwise a start/end range.

  bool operator==(const SeenRange&) const = default;
};

/// What processes have launched without its being selected. It explains a run that has no results.
struct FilterStats {
  std::array<uint64_t, kHurdles> stopped{};  ///< The launches that fell at each hurdle.
  std::vector<KernelName> kernels;
  std::vector<SeenRange> ranges;
  bool matched_on_other_thread = false;  ///< Some launch would have passed with the ranges of all threads.

  /// Names beyond the limits are dropped.
  void add(const FilterStats& more);
};

}  // namespace prof
