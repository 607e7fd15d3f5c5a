#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <string_view>

#include "filter/syntax/nvtx_expression.h"
#include "model/settings.h"

namespace prof {

/// The value of --range-filter: [yes|no]:[start/stop instances]:[NVTX instances].
struct RangeFilter {
  /// An empty text selects everything. Throws std::invalid_argument.
  explicit RangeFilter(std::string_view text);

  bool nested = false;  ///< The NVTX count restarts in each start/stop range, and both fields have to match.
  std::optional<Pattern> start_stop;
  std::optional<Pattern> nvtx;
};

/// Tracks the stretches of a process's run in which launches are profiled, as set by cudaProfilerStart and
/// cudaProfilerStop and by --range-filter. Any thread may use it.
class Window {
 public:
  explicit Window(const Settings& settings);

  void start();
  void stop();
  bool running() const { return running_.load(std::memory_order_relaxed); }

  /// Returns true between the program's own start and stop.
  bool started() const { return started_; }
  /// Returns the outermost range with which --nvtx-include begins to match, or null.
  const NvtxRange* outermost_match(std::span<const NvtxRange> ranges, bool pushed) const;

  bool counts_ranges() const { return filter_.nvtx.has_value(); }
  /// Counts the ranges that were open before the settings were known as the first instance, if they match.
  void begin_inside(const NvtxView& ranges);
  /// Call this when the last of the ranges opens. It returns a new instance if --nvtx-include begins to match, or 0.
  uint64_t count(std::span<const NvtxRange> ranges, bool pushed);

  bool has_filter() const { return filter_.start_stop || filter_.nvtx; }
  /// Applies --range-filter to a launch that passes --nvtx-include.
  bool admits(const NvtxView& ranges) const;

 private:
  bool includes(std::span<const NvtxRange> ranges, bool pushed) const;

  RangeFilter filter_;
  NvtxFilter includes_;
  bool obeys_program_;
  std::atomic<bool> running_;
  std::atomic<bool> started_ = false;  ///< --profile-from-start sets `running_`, but not this.
  std::atomic<uint64_t> starts_ = 0;
  std::atomic<uint64_t> instances_ = 0;
  std::atomic<uint64_t> instances_before_start_ = 0;
};

}  // namespace prof
