#pragma once

#include <atomic>

#include "filter/stretches.h"
#include "filter/time_window.h"
#include "filter/window.h"
#include "injection/support/mutex.h"
#include "model/filter_stats.h"
#include "model/timing.h"

namespace prof {

/// Decides what belongs to a trace: by cudaProfilerStart and cudaProfilerStop, by --delay and --duration, and by the
/// NVTX filters. Work on the GPU belongs to it if its launch does, whenever it runs. Any thread may use it.
class TraceWindow {
 public:
  /// `marks` has to outlive this object.
  TraceWindow(const Settings& settings, Instant job_began, Window& marks);

  /// Counts the window's times from the start of a capture. No other thread may be using the window.
  void begin_at(const Settings& settings, Instant start);
  const Window& marks() const { return marks_; }
  /// Call this after each start or stop of `marks`.
  void follow_marks();
  /// Returns true if the marks and the time allow tracing. NVTX may still rule a launch out.
  bool is_open(Instant now) const { return marks_.running() && time_.contains(now) && !is_closed_; }
  /// No later launch belongs to the trace.
  void close() { is_closed_ = true; }
  bool is_over(Instant now) const { return now >= time_.end; }

  bool tests_ranges() const { return !nvtx_.empty() || marks_.has_filter(); }
  /// Applies the NVTX filters and --range-filter to the calling thread's ranges.
  bool admits_ranges() const { return passes_nvtx() && admits_instance(); }
  /// Returns why what the calling thread launches now lies outside the window, if it does.
  std::optional<RejectReason> reject_reason(Instant now) const {
    if (is_closed_) return RejectReason::kAfterDuration;
    if (!marks_.running()) return RejectReason::kStopped;
    if (!time_.contains(now)) return now < time_.begin ? RejectReason::kBeforeDelay : RejectReason::kAfterDuration;
    if (!tests_ranges()) return std::nullopt;
    if (!admits_instance()) return RejectReason::kRangeFilter;
    return passes_nvtx() ? std::nullopt : std::optional(RejectReason::kNvtx);
  }
  /// Applies the NVTX filters to the ranges of a graph's node.
  bool admits(const LaunchRanges& ranges) const { return nvtx_.passes(NvtxView{ranges.stack, ranges.open}); }

  /// Cuts an event down to the window, or returns false if it lies outside. Its times are by the steady clock.
  bool clip(TraceEvent& event);
  /// Returns true if the window was open at that time.
  bool was_open(int64_t at_ns);

 private:
  /// This is cheap until the thread's ranges change.
  bool passes_nvtx() const;
  bool admits_instance() const;

  Window& marks_;
  TimeWindow time_;
  const NvtxFilter nvtx_;
  std::atomic<bool> is_closed_ = false;

  Mutex mutex_{LockLevel::kLeaf};
  Stretches stretches_;
};

}  // namespace prof
