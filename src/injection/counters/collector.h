#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "injection/counters/open_results.h"
#include "injection/counters/range_session.h"
#include "injection/samplers/sampler_passes.h"
#include "passes/pass_scheduler.h"

namespace prof {

/// A launch that is about to be measured.
struct PassRequest {
  WorkKey work = 0;
  uint64_t index = 0;
  uint32_t correlation_id = 0;
  CUstream stream = nullptr;
  bool may_block = true;       ///< Nothing that the kernel waits for depends on this thread going on.
  bool replayed = false;       ///< Its other passes follow at once.
  bool flush = false;          ///< The caches are flushed first.
  bool spans = false;          ///< It begins a range, and the pass stays open for all that is launched until that ends.
  uint64_t symbol = 0;         ///< The stable hash of the kernel's mangled name.
  bool may_be_sliced = false;  ///< Another process of the job runs on this GPU.
  Traits traits;
  std::optional<Place> place;
  /// For planning a batch: what a launch of other work, which has no result now, would be to it.
  std::function<PassScheduler::Use(WorkKey)> use_of;

  bool joins_others() const { return may_block && !replayed && !flush; }
};

/// Gives one context's launches their passes: every replay mode comes down to launches of the same work. It knows
/// nothing of threads: its owner lets one in at a time, with the context current, and keeps other kernels out of an
/// open pass.
class Collector {
 public:
  Collector(CUcontext context, int device, SupervisorClient& head);

  OpenResults& results() { return results_; }
  /// Adds the counter metrics, which have no values yet.
  void open(WorkKey work, Result result, OpenResults::Origin origin, std::optional<WorkKey> replaces);

  /// Application replay: goes on from where an earlier run left off.
  void resume(WorkKey work, Result result, SavedCounters counters);
  /// Application replay: the launch has had its chance in this run.
  void suspend(WorkKey work);
  /// Kernel replay has stopped early. Later launches carry the passes that are missing.
  void fall_back_to_spread(WorkKey work, const std::string& reason);

  /// Empty if the counters were refused from the start.
  std::string chip() const { return config_ ? config_->chip() : ""; }
  /// Whether a result would need more than one launch.
  bool takes_passes() const;
  /// A probe's pass counts as a user range.
  std::optional<RangeMode> open_pass() const;
  /// True if the launch can join the open pass.
  bool fits(WorkKey work) const { return spread_.fits(work, RangeMode::kAuto) && !spoiled_ && !probe_is_due(work); }
  bool filled() const { return spread_.filled(); }
  /// True if the open pass expects certain launches to follow.
  bool is_planned() const { return open_pass() == RangeMode::kAuto && spread_.is_planned(); }
  /// Takes the results that `results()` has dropped out of their batches.
  void forget_dropped();

  /// CUPTI 12.9 under driver 580 gives no auto ranges, and no error. So an old CUPTI is tried out once, on a drained
  /// context, with a kernel that `launch` runs to its end.
  void try_auto_ranges(const std::function<void()>& launch);
  bool lacks_auto_ranges() const { return has_auto_ranges_ == false; }

  /// Joins the open pass, or starts one on a drained context. False if the launch goes unmeasured.
  bool measure(const PassRequest& candidate);
  /// For a launch that comes some time after `measure`.
  void restart_timer() {
    if (user_timer_) user_timer_->restart();
  }
  void launch_returned(bool succeeded);
  bool endangers_graphs() const { return samplers_ && samplers_->endangers_graphs(); }
  /// A graph is about to be launched whole.
  void note_graph() { holds_graph_ = open_pass().has_value(); }
  void spare_graphs() { samplers_.value().spare_graphs(); }
  /// Another kernel has run inside the open pass.
  void spoil() { spoiled_ = true; }
  /// The range of the open pass has made its last launch.
  void end_range() {
    if (user_timer_) user_timer_->range_ended(context_);
  }
  /// Before closing the pass of a range: what was launched in it. Passes with other contents do not mix.
  void seal(uint64_t contents);
  /// Returns whether results were completed.
  bool close_pass();
  /// After a failure: if a kernel of the open pass has killed the context, says which and in what pass.
  void report_fault() noexcept;

  bool probing() const { return samplers_ && samplers_->running() != nullptr; }
  bool holds_counters() const { return probing() || (session_ && session_->enabled()); }
  void release_counters();

 private:
  bool probe_is_due(WorkKey work) const;
  void add_metrics(Result& result);
  bool start_probe(const PassRequest& candidate);
  bool close_probe();
  bool start_pass(const PassRequest& candidate);
  bool another_pass_works(PassScheduler::Pass pass);
  bool close_counters();
  /// Nothing if the pass has failed.
  std::optional<size_t> stop_session(const PassScheduler::Pass& pass);
  /// Tries again for a while if the counters are busy.
  void patiently(const std::function<void()>& start);
  void start_session(const PassScheduler::Pass& pass, WorkKey work);
  void refuse(const CuptiError& error);
  void drop_fragments(const Place& place);
  std::vector<WorkKey> plan_batch(const PassRequest& candidate);
  /// Of the open pass's launches, once it has stopped.
  std::vector<std::optional<double>> take_durations();
  void restore_image(const PassScheduler::Pass& pass);
  void discard(const PassScheduler::Pass& pass);
  bool is_time_sliced(const PassRequest& launch, const Result& result) const;
  void apply(const PassScheduler::Outcome& outcome);
  void record(const PassScheduler::Pass& pass, const PassScheduler::Outcome& outcome,
              std::span<const std::optional<double>> durations);

  CUcontext context_;
  int device_;
  double memory_clock_hz_ = 0;
  SupervisorClient& head_;
  OpenResults results_;
  std::string refusal_;  ///< Why there are no counters.
  Instant retry_at_;
  bool any_pass_worked_ = false;
  std::optional<bool> has_auto_ranges_;
  std::optional<CounterConfig> config_;
  std::optional<RangeSession> session_;
  std::optional<SamplerPasses> samplers_;
  Instant probed_at_;
  PassScheduler spread_;
  size_t longest_step_ = 0;  ///< That `drop_fragments` has seen.
  std::map<PassScheduler::BatchId, CounterImage> images_;
  std::map<WorkKey, std::string> seeds_;  ///< The images of resumed results, until their pass starts.

  // Of the open pass.
  std::vector<PassRequest> launches_;
  std::optional<EventTimer> user_timer_;
  std::vector<uint8_t> backup_;
  std::optional<WorkKey> failed_;
  std::string pass_failure_;  ///< If set, its launches run with no counters, and its metrics get no values.
  bool spoiled_ = false;
  bool diverged_ = false;
  bool holds_graph_ = false;
  bool timing_only_ = false;  ///< Of the launch in progress.
};

}  // namespace prof
