#pragma once

#include <atomic>
#include <memory>

#include "injection/context_list.h"
#include "injection/launch/launches.h"
#include "injection/subscription.h"
#include "injection/trace/tracer.h"
#include "injection/trace_sampler.h"

namespace prof {

/// What the agent knows of its process from the start. On standby it outlasts the captures.
struct ProcessHistory {
  ProcessMemory memory;
  Graphs graphs{memory.memory};
  TraceLabels labels;
};

/// Profiles a process that has joined the job as a rank: its contexts, its launches and its trace. It lasts as long as
/// the process or, on standby, for one capture.
class RankProfiler {
 public:
  RankProfiler(Rank& rank, ProfConnection& connection, Subscription& subscription, ProcessHistory& history);

  /// Looks after deadlines, as the program may make no CUDA call for a long time. The thread "prof-agent" calls it, and
  /// it returns once profiling is over and all passes are closed. Returns false if nothing more may be done with CUPTI.
  bool run();
  /// Stops the callbacks at once or, where CUPTI can be detached too, leaves that to the program's next waits.
  void end_for_good();

  /// Counts a capture's times from now. No other thread may be using the profiler.
  void begin_capture();
  /// Lets no later launch into the capture, and has `run` return soon.
  void stop_capture();
  /// Sends the last of a capture, and frees all that it holds in the driver and CUPTI. Call it after `run`.
  void close_capture();
  /// Call it once the program's callbacks no longer lead here. Returns true when no thread can be using the profiler.
  bool disconnect();
  /// True if destroying the profiler would touch what the program has destroyed under it.
  bool is_dangling() { return contexts_.any_of(&Context::is_dangling); }

  Rank& rank() { return rank_; }
  ContextList& contexts() { return contexts_; }
  LaunchSelector& selector() { return pipeline_.selector(); }
  Launches& launches() { return launches_; }
  /// Returns null unless this rank is traced. Under --top it does so again once the measuring has begun.
  Tracer* tracer() { return is_past_trace_.load(std::memory_order_acquire) ? nullptr : tracer_.get(); }
  /// Returns null unless counters are sampled beside the trace.
  TraceSampler* sampler() { return sampler_.get(); }

  /// The program has called cudaProfilerStart or cudaProfilerStop.
  void mark(bool starts);
  /// Has the thread look at the contexts now, since one may have a pass to close.
  void wake();
  /// Called when the program has just waited for the context's work.
  void synchronised(Context& context);
  /// Under --top, sends the tally when it is due, and goes from tracing to measuring once the head has chosen. Call it
  /// whenever traced kernels may have ended. If the program `has_waited` for them, it is held for a moment, once.
  void advance_top(bool has_waited);
  /// Called ahead of a call that destroys that context or, if it is null, may destroy any.
  void before_destroy(CUcontext doomed);

  /// Tells the user why, once, lets the other ranks go on without this one, and leaves the program to run. A capture
  /// ends on all ranks instead.
  void stand_down(const std::string& reason);
  bool has_stood_down() const { return stood_down_.load(std::memory_order_relaxed); }
  void on_exit();

 private:
  void start_tracing();
  /// Has the counters sampled only in the trace's window.
  void steer_sampler();
  /// Polls each context or, given a timeout, flushes it. Returns true if one has yet to close a pass.
  bool visit_contexts(std::optional<Duration> flush_timeout);
  /// Returns false while a capture's trace awaits its last records.
  bool end_capture_trace();
  /// Returns false if the program has detached CUPTI, which leaves our profiler objects dangling.
  bool check_attached();
  /// Spares the program the cost of a trace that --top will never use.
  void abandon_trace();
  void try_to_detach(Context& context);
  void stop_listening();

  /// Sends the trace of all that has been launched.
  void send_trace(Tracer::Occasion occasion);
  void send_filter_stats(bool last);
  void send_coverage();
  /// True if -c, --duration or --top lets the rank bring nothing more.
  bool is_finished();
  void send_if_finished();

  Subscription& subscription_;
  ProcessHistory& history_;
  Rank& rank_;
  ContextList contexts_{rank_};
  LaunchPipeline pipeline_;
  Launches launches_;
  std::unique_ptr<Tracer> tracer_;
  std::unique_ptr<TraceSampler> sampler_;

  Mutex switching_{LockLevel::kTopSwitch};
  bool has_awaited_choice_ = false;
  std::atomic<bool> is_past_trace_ = false;

  Mutex waking_{LockLevel::kLeaf};
  Condition wake_;
  bool woken_ = false;

  TimedMutex housekeeping_{LockLevel::kHousekeeping};
  std::atomic<int> detach_tries_left_ = 0;
  std::atomic<bool> stood_down_ = false;
  std::atomic<bool> exiting_ = false;
  bool has_sent_finished_ = false;

  Mutex coverage_mutex_{LockLevel::kCoverage};
  bool has_coverage_ = false;
  uint64_t covered_launches_ = 0;
};

}  // namespace prof
