#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "injection/counters/open_results.h"
#include "injection/counters/sampler_passes.h"

namespace prof {

/// Asks for a pass on a launch that is about to be made.
struct PassRequest {
  WorkKey work = 0;
  uint64_t index = 0;  ///< The launch's number among those that the process has selected.
  uint32_t correlation_id = 0;
  CUstream stream = nullptr;
  /// The launch call may wait for the kernel, as in an auto range, since the kernel needs nothing more of this thread.
  bool may_block = true;
  bool replayed = false;  ///< Kernel replay makes the other passes straight after this one.
  bool flushes_caches = false;
  bool begins_range = false;   ///< The pass stays open for all that is launched until the program's range ends.
  uint64_t symbol = 0;         ///< The stable hash of the kernel's mangled name.
  bool may_be_sliced = false;  ///< Another process of the job runs on this GPU.
  Traits traits;
  std::optional<Place> place;
  /// Says how a batch that is being planned should treat the launches of other work, which has no result yet.
  std::function<PassScheduler::Use(WorkKey)> use_of;

  /// True if the launch can share a Start and Stop of the counters with others.
  bool can_join_batch() const { return may_block && !replayed && !flushes_caches; }
};

/// Starts and stops the counters of one context, and adds each pass to its results.
///
/// It serves every replay mode, as each comes down to several launches of the same work. It knows nothing of threads:
/// its PassDriver lets one in at a time, drains the context first, and keeps other kernels out of an open pass.
class Collector {
 public:
  Collector(GpuContext& gpu, Rank& rank);

  OpenResults& results() { return results_; }
  /// Opens a result for the work, with all the metrics that were asked for and no values yet.
  void open(WorkKey work, Result result, OpenResults::Origin origin, std::optional<WorkKey> replaces);
  /// Takes the results that `results()` has dropped out of their batches.
  void forget_dropped();

  /// Application replay: goes on with a result from where an earlier run of the program left it.
  void resume(WorkKey work, Result result, SavedCounters counters);
  /// Application replay: puts the result away, as its launch has had its one chance in this run.
  void suspend(WorkKey work);
  /// Kernel replay has stopped early, so later launches have to carry the passes that are missing.
  void fall_back_to_spread(WorkKey work, const std::string& reason);

  /// Returns an empty name if the counters were refused from the start.
  std::string chip() const { return counters_ ? counters_->plan().chip : ""; }
  bool needs_several_passes() const;

  /// Finds out once whether CUPTI gives auto ranges, if that is in doubt. `launch` has to run some kernel to its end.
  void try_auto_ranges(const std::function<void()>& launch);
  bool lacks_auto_ranges() const { return has_auto_ranges_ == false; }

  /// Adds the launch to the open pass, or starts one on a drained context. Returns false if it goes unmeasured.
  /// Where the counters are refused it only times the launch, and no pass is open.
  bool measure(const PassRequest& request);
  /// Starts the launch's time anew, for a launch that comes some time after `measure`.
  void restart_timer();
  void launch_returned(bool succeeded);

  // ---- The open pass ----

  /// Returns nothing if no pass is open. A sampler's pass counts as a user range.
  std::optional<RangeMode> open_pass() const;
  /// True if a launch of the work can be the pass's next.
  bool fits(WorkKey work) const;
  bool is_full() const { return scheduler_.filled(); }
  /// True if the pass expects certain launches to follow.
  bool is_planned() const { return open_pass() == RangeMode::kAuto && scheduler_.is_planned(); }
  bool is_sampling() const { return samplers_ && samplers_->running() != nullptr; }
  /// True while a sampler is on under which a graph's launch would skip kernels. `spare_graphs` turns it off.
  bool endangers_graphs() const { return samplers_ && samplers_->endangers_graphs(); }
  void spare_graphs() { samplers_.value().spare_graphs(); }
  /// Notes that a graph is about to be launched whole. CUPTI cannot count instructions in one.
  void note_graph() { pass_.holds_graph = open_pass().has_value(); }
  /// Notes that another kernel has run inside the pass, which therefore gives nothing.
  void spoil() { pass_.spoiled = true; }
  /// Notes that the program's range has made its last launch.
  void end_range();
  /// Checks a hash of the launches in the program's range against its earlier passes, which must have had the same.
  void check_range_contents(uint64_t contents);
  /// Returns true if results were completed.
  bool close_pass();
  /// Called after a failure. If a kernel of the pass has killed the context, tells the user which, and in what pass.
  void report_fault() noexcept;

  bool holds_counters() const { return is_sampling() || (counters_ && profiler().enabled()); }
  void release_counters() { profiler().disable(); }

 private:
  struct OpenPass {
    std::vector<PassRequest> launches;
    std::unique_ptr<StreamTimer> user_timer;  ///< Times a user range.
    std::vector<uint8_t> backup;              ///< The image as it was, if the pass may have to be undone.
    std::optional<WorkKey> failed_launch;
    std::string failure;  ///< If set, the launches run with no counters, and the pass's metrics get no values.
    bool spoiled = false;
    bool diverged = false;  ///< The program's range held other launches than in its earlier passes.
    bool holds_graph = false;
    bool is_lost = false;  ///< CUPTI has failed to read it, and it is to be made again.

    bool is_sound() const { return !spoiled && !diverged && !is_lost; }
    const char* flaw() const {
      if (is_lost) return "CUPTI could not read its counters";
      return diverged ? "the range held other launches than in its earlier passes" : "other kernels ran beside it";
    }
  };

  RangeProfiler& profiler() const { return counters_->range_profiler(); }
  uint32_t counter_passes() const { return counters_->plan().passes; }
  bool has_counters() const { return counters_ && Clock::now() >= retry_at_; }
  bool is_sampler_due(WorkKey work) const;
  /// Has the run go on with timing only: for good or, if the counters are busy, for a while.
  void note_refusal(const CounterError& error);
  void retry_while_busy(const std::function<void()>& start);

  bool start_sampler(const PassRequest& request);
  bool start_counters(const PassRequest& request);
  void start_profiler(const PassScheduler::Pass& pass, WorkKey work);
  /// Tells a pass that CUPTI cannot run from a GPU that gives no counters at all.
  bool another_pass_works(PassScheduler::Pass pass);
  std::vector<WorkKey> plan_batch(const PassRequest& request);
  /// Cuts the short batches that were made before the step was known, so that a long one can be planned.
  void drop_fragments(const Place& place);

  bool close_sampler();
  bool close_counters();
  /// Records whether CUPTI gives auto ranges, and warns the user if it does not.
  void note_auto_ranges(bool are_present);
  /// Returns the number of ranges in the image, or nothing if the pass has failed.
  std::optional<size_t> stop_profiler(const PassScheduler::Pass& pass);
  void restore_image(const PassScheduler::Pass& pass);
  void discard(const PassScheduler::Pass& pass);
  /// Returns null if the value that CUPTI gives for the metric can be shown.
  const char* why_withheld(const std::string& metric, const Result& result, std::optional<double> duration_ns) const;
  void record(const PassScheduler::Pass& pass, const PassScheduler::Outcome& outcome,
              std::span<const std::optional<double>> durations_ns);
  void save_for_next_run(const Result& result, uint32_t passes_done, std::span<const uint8_t> image);
  bool is_time_sliced(const PassRequest& launch, const Result& result) const;
  void apply(const PassScheduler::Outcome& outcome);

  GpuContext& gpu_;
  Rank& rank_;
  OpenResults results_;
  std::unique_ptr<CounterBackend> counters_;  ///< Null if they were refused from the start.
  std::optional<SamplerPasses> samplers_;
  std::string refusal_;  ///< Why there are no counters.
  Instant retry_at_;
  bool any_pass_worked_ = false;
  std::set<uint32_t> lost_passes_;  ///< These have had their second try.
  std::optional<bool> has_auto_ranges_;
  Instant sampled_at_;
  PassScheduler scheduler_{0, 0};
  size_t longest_step_ = 0;
  std::map<PassScheduler::BatchId, CounterImage> images_;
  std::map<WorkKey, std::string> resumed_images_;  ///< Those from an earlier run, until their next pass starts.
  OpenPass pass_;
  bool is_only_timing_ = false;  ///< The launch in progress has no counters.
};

}  // namespace prof
