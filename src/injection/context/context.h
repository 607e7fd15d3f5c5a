#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>

#include "injection/context/kernel_watch.h"
#include "injection/context/work_table.h"
#include "injection/counters/collector.h"
#include "injection/cuda/launch_stats.h"
#include "injection/snapshot/snapshot.h"
#include "injection/support/api_pause.h"
#include "passes/drain_backoff.h"

namespace prof {

/// One CUDA context, as all threads of the program see it. It keeps their kernels out of each other's passes.
///
/// Calls that start or stop the counters wait for the context's kernels, and those may be waiting for this very
/// thread. So each is made only after a poll, with a deadline, has found the context drained, and while no other
/// launch can get in.
class Context {
 public:
  Context(CUcontext handle, uint32_t id, SupervisorClient& head);

  static bool any_has_measured() { return any_has_measured_.load(std::memory_order_relaxed); }
  uint32_t id() const { return id_; }
  CUcontext handle() const { return handle_; }
  /// The device's index. Only in a driver call of this context.
  int device();
  /// The same from any thread, once `device` has been called.
  std::optional<int> known_device() const { return device_ >= 0 ? std::optional<int>(device_) : std::nullopt; }

  // ---- Around what is not measured, on any thread ----

  /// Before a launch. This and `depart` are all that an unselected launch costs.
  void admit() {
    launches_in_flight_.fetch_add(1);
    if (guarded_.load() || ApiPause::is_on()) [[unlikely]] {
      admit_slowly();
    }
  }
  /// The same where no CUDA call may be made. It spoils an open pass rather than closing it.
  void admit_without_calls();
  void depart() { launches_in_flight_.fetch_sub(1, std::memory_order_release); }
  bool has_launches_in_flight() const { return launches_in_flight_.load() > 0; }
  void before_copy();
  /// Before one is captured, changed or launched.
  void before_graph(bool launches = false);
  void synchronised();
  void capture_begins();
  void capture_ended() {
    if (captures_ > 0) --captures_;
  }
  bool capturing() const { return captures_ > 0; }

  // ---- Around a selected launch, one at a time ----

  /// False if another thread's selected launch is taking too long. Otherwise `leave_lane` has to follow.
  bool enter_lane();
  void leave_lane();
  struct LeaveLane {
    void operator()(Context* context) const { context->leave_lane(); }
  };
  using Lane = std::unique_ptr<Context, LeaveLane>;
  /// Valid from the first `enter_lane`.
  const LaunchStats& stats() const { return stats_.value(); }
  WorkTable& works() { return works_; }
  /// How often the program has waited for this context's work.
  uint64_t waits() const { return waits_.load(std::memory_order_relaxed); }
  /// Before `approach`, for a launch that has shown some of its numbers to be names.
  void separate(uint64_t signature, Fields names);

  struct Standing {
    bool has_result = false;  ///< The work has an unfinished one.
    bool in_batch = false;    ///< A pass is open, and the launch is its next.
    bool mid_step = false;    ///< As in Arrival, and so are the next two.
    bool keeps_counters = false;
    bool retakes = false;
  };
  /// Closes an open pass that the work cannot join.
  Standing approach(WorkKey work, const std::optional<Place>& place = std::nullopt);
  /// For what needs neither the counters nor a drained context.
  template <class Use>
  auto with_collector(Use use) {
    std::optional<decltype(use(std::declval<Collector&>()))> answer;
    locked([&] { answer.emplace(use(collector_.value())); });
    return std::move(answer).value();
  }
  void fall_back_to_spread(WorkKey work, const std::string& reason);
  void suspend(WorkKey work);
  bool has_room() const;
  bool drain(WorkKey work);
  /// A second try, once the gate has let go the ranks that the earlier work may be waiting for.
  bool drain_after_gate(WorkKey work);
  /// `make` may return nothing, or a result of an earlier run, to which the counters belong.
  /// Until it is done the context counts as having an open result.
  void open(WorkKey work, const std::function<std::optional<Result>()>& make, OpenResults::Origin origin,
            std::optional<WorkKey> replaces = std::nullopt, SavedCounters counters = {});
  /// True if the launch is measured. Otherwise it has to be admitted.
  bool measure(PassRequest candidate, const std::string& kernel);
  void miss(WorkKey work, const std::string& reason);
  /// The launch that is about to be made waits for other ranks.
  void watch(const std::string& kernel, CUstream stream);
  /// The launch that `measure` was called for ahead of time comes now; or if not `as_expected`, another does.
  void launch_begins(bool as_expected);
  /// Has to follow a launch that is measured or watched.
  void launch_returned(bool succeeded);
  /// At a gate that is waiting for the counters.
  void yield_now();
  /// Drained, and about to arrive with nothing to measure. The agent's own thread may never find it so idle.
  void yield_if_done();

  /// Only for the holder of the lane, and outside any pass.
  DeviceHasher& hasher() { return hasher_; }
  Snapshot& snapshot() { return snapshot_; }
  /// Waits for what has been launched, and closes the open pass. False if that takes too long.
  bool settle(Duration patience);
  /// Closes the open pass, if there is one.
  void end_batch();
  /// The same as `settle` during a ApiPause, for any context.
  bool stand_still(WorkKey work);
  /// Frees the device memory that was borrowed, unless that would mean a wait.
  void give_back_memory();

  // ---- A range, on any thread ----

  void add_to_span(uint64_t launch) { span_contents_ += launch; }
  void end_span() { spanning_ = false; }

  // ---- From the agent's own thread, and at the end ----

  /// Closes a pass that is due, and yields the counters if asked. True if it wants to be called again at once.
  bool tend();
  bool has_open_results() const { return opening_ || open_results_ > 0; }
  /// False while a result is open, or a complete one may yet have to be measured again.
  bool is_settled() const { return !has_open_results() && Clock::now() >= settled_at_.load(); }
  /// False if its kernels have not ended in time.
  bool await_idle(Duration patience);
  /// Closes the open pass and frees the counters. False if kernels that are still running prevent it.
  bool wind_down(Duration patience);
  /// The context is being destroyed. No CUDA call is made on it again.
  void retire();
  /// The same ahead of the call that destroys it, while what the profiler holds can still be freed.
  void dismantle(Duration patience);
  bool retired() const { return retired_; }

 private:
  class Access;

  void locked(const std::function<void()>& action);
  void admit_slowly();
  void flush_caches();
  void free_borrowed_memory();
  bool await_measured_launch(Access& access);
  bool is_drained(Duration patience);
  bool wait_drained(WorkKey work) { return wait_drained(work, patience_); }
  bool wait_drained(WorkKey work, DrainBackoff& patience);
  bool shut_out_launches(Duration patience);
  bool close_pass(bool wait);
  void update_watch();
  void yield_if_asked(bool at_pause);
  bool release_counters(Duration patience);

  static inline std::atomic<bool> any_has_measured_ = false;

  CUcontext handle_;
  uint32_t id_;
  SupervisorClient& head_;

  /// Set while a pass is open or the counters are changing hands. With `launches_in_flight_` it forms a Dekker
  /// pair: a launch and a measurement each raise their own flag and then look at the other's.
  std::atomic<bool> guarded_ = false;
  std::atomic<int> launches_in_flight_ = 0;
  std::atomic<int> captures_ = 0;
  std::atomic<int> device_ = -1;
  std::atomic<bool> in_lane_ = false;
  std::atomic<bool> active_ = false;  ///< There is something for `synchronised` to close.
  std::atomic<size_t> open_results_ = 0;
  std::atomic<Instant> settled_at_ = Instant();
  std::atomic<bool> opening_ = false;
  std::atomic<bool> has_stats_ = false;
  std::atomic<bool> retired_ = false;
  std::atomic<bool> spanning_ = false;  ///< The open pass is for a range that has not ended.
  std::atomic<uint64_t> span_contents_ = 0;
  std::atomic<uint64_t> lane_entries_ = 0;
  std::atomic<uint64_t> waits_ = 0;

  WorkTable works_;

  std::timed_mutex mutex_;
  std::optional<LaunchStats> stats_;
  std::optional<Collector> collector_;
  std::optional<CudaEvent> drain_event_;
  DeviceHasher hasher_;
  Snapshot snapshot_{hasher_};
  KernelWatch watch_;
  std::optional<std::pair<std::string, CUstream>> to_watch_;
  DrainBackoff patience_;
  DrainBackoff patience_after_gate_ = patience_;
  std::atomic<bool> at_gate_ = false;  ///< From `approach` until the launch is made or let go.
  bool launching_ = false;
  bool spoiled_ = false;
  bool pass_is_span_ = false;
  bool has_borrowed_ = false;
  bool asked_to_yield_ = false;
  WorkKey last_work_ = 0;
  Instant last_launch_;
};

}  // namespace prof
