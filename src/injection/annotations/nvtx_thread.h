#pragma once

#include <cstdint>
#include <string>
#include <unordered_map>
#include <vector>

#include "filter/syntax/nvtx_expression.h"
#include "injection/nccl/nccl_calls.h"
#include "injection/nvtx/nvtx_ranges.h"

namespace prof {

/// Tracks one thread's push/pop ranges, and through them its NCCL calls.
class NvtxThread {
 public:
  /// Both return the range's depth within its domain, as NVTX does; `pop` gives -1 if there is none.
  int push(const std::string* domain, std::string_view name, const PayloadFields& payload);
  int pop(const std::string* domain, const PayloadFields& payload);

  const std::vector<NvtxRange>& own_stack() const { return stack_; }
  /// Returns the ranges that the filters see. The stack is that of all threads if --nvtx-push-pop-scope says so.
  NvtxView view();
  /// Returns a number that changes whenever `view` does.
  uint64_t version() const;
  /// Counts a launch in the innermost range, and returns how many with that signature came before it there. Returns 0
  /// outside ranges, and in a range that turns out to span a loop: one in which a launch repeats after a wait for the
  /// GPU, or more often than a batch can hold.
  uint32_t next_position(uint64_t signature);
  /// Notes that the thread has waited for the GPU.
  void synchronised() { ++synchronisations_; }
  const NcclCalls& nccl() const { return nccl_; }
  NcclCalls& nccl() { return nccl_; }

 private:
  struct Repeats {
    uint32_t launches = 0;
    uint64_t synchronisations = 0;  ///< The thread's count at the first of those launches.
  };
  struct Frame {
    const std::string* domain = nullptr;
    int depth = 0;
    NvtxRanges::Id id = NvtxRanges::kUntracked;
    std::unordered_map<uint64_t, Repeats> launches;
    bool is_loop = false;
    uint64_t log_id = 0;
  };

  /// Returns the index of the domain's innermost frame, or the number of frames if it has none.
  size_t innermost(const std::string* domain) const;
  void erase(size_t index);
  void drop_popped_elsewhere();

  std::vector<NvtxRange> stack_;
  std::vector<Frame> frames_;  ///< One for each range in `stack_`.
  size_t overflow_ = 0;        ///< Ranges beyond the depth limit, which are only counted.
  uint64_t changes_ = 0;
  uint64_t synchronisations_ = 0;
  std::vector<NvtxRange> open_;
  uint64_t open_version_ = 0;
  std::vector<NvtxRange> shared_;
  uint64_t shared_version_ = 0;
  NcclCalls nccl_;
};

}  // namespace prof
