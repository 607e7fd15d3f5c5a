#include "injection/context/context.h"

#include <exception>
#include <thread>
#include <utility>

#include "base/poll.h"
#include "injection/context/arrival_timer.h"
#include "model/limits.h"

namespace prof {
namespace {

using namespace std::chrono_literals;
using WatchKind = SupervisorClient::WatchKind;

/// A batch closes when its next launch has not come for this long.
constexpr Duration kBatchDeadline = 250ms;
/// Longer where the launches to come are known: a cut there would cost those behind it their passes.
constexpr Duration kPlannedBatchDeadline = 2s;
/// A retake whose work has not come for this long is given up, so that profiling can end.
constexpr Duration kRetakeDeadline = 30s;
/// Counters that nobody asks for are still freed, for tools that cannot ask.
constexpr Duration kIdleDeadline = 2s;
constexpr Duration kLaneTimeout = 2s;
/// Even an idle context takes some 50 us to say so, and a time slice if it shares its GPU.
constexpr Duration kGlance = 10ms;
constexpr Duration kLeastLockTimeout = 120s;

/// A copy on the host saves the next replay most of its work, but may be as large as the GPU's memory.
constexpr Duration kSnapshotDeadline = 30s;

}  // namespace

/// Holds the context's lock with the context current, and on leaving tells other threads what is now true.
class Context::Access {
 public:
  explicit Access(Context& context) : context_(context), lock_(context.mutex_, std::defer_lock) {
    relock();
    if (!context_.retired_) scope_.emplace(context_.handle_);
  }
  Access(const Access&) = delete;
  Access& operator=(const Access&) = delete;
  ~Access() {
    if (!lock_.owns_lock()) return;
    auto& collector = context_.collector_;
    const bool live = collector && !context_.retired_;
    if (live && std::uncaught_exceptions() > exceptions_) collector->report_fault();
    context_.guarded_ = live && collector->open_pass();
    context_.active_ = context_.guarded_ || (live && collector->results().awaits_timings());
    context_.open_results_ = live ? collector->results().size() : 0;
    if (live) context_.settled_at_ = collector->results().settled_at();
  }

  /// False if there is nothing to do: nothing was ever selected, or the context is gone.
  bool live() const { return context_.collector_ && !context_.retired_; }
  void unlock() { lock_.unlock(); }
  void relock() {
    // Its holder may wait for a kernel, and the head lets one run for three lockstep timeouts.
    const Duration timeout =
        std::max(kLeastLockTimeout, from_seconds(4 * context_.head_.settings().lockstep_timeout_s));
    // By the system clock, as ThreadSanitizer does not know the call that waits by the steady one.
    if (!lock_.try_lock_until(std::chrono::system_clock::now() + timeout)) {
      throw std::runtime_error("a CUPTI call on another thread does not return");
    }
  }

 private:
  Context& context_;
  std::unique_lock<std::timed_mutex> lock_;
  std::optional<ContextScope> scope_;
  int exceptions_ = std::uncaught_exceptions();
};

Context::Context(CUcontext handle, uint32_t id, SupervisorClient& head)
    : handle_(handle), id_(id), head_(head), patience_(from_seconds(head.settings().lockstep_timeout_s / 2)) {}

int Context::device() {
  if (CUdevice index = 0; device_ < 0) {
    PROF_CALL(cuCtxGetDevice, &index);
    device_ = index;
  }
  return device_;
}

bool Context::is_drained(Duration patience) {
  if (capturing()) return false;  // Recording a context's work would invalidate the capture.
  if (!drain_event_) drain_event_ = make_event(CU_EVENT_DISABLE_TIMING);
  PROF_CALL(cuCtxRecordEvent, handle_, drain_event_->get());
  CUresult state = CUDA_SUCCESS;
  const bool drained =
      poll_until([&] { return (state = api().cuEventQuery(drain_event_->get())) != CUDA_ERROR_NOT_READY; }, patience);
  if (drained) check(state, "a kernel of the program");
  return drained;
}

bool Context::wait_drained(WorkKey work, DrainBackoff& patience) {
  const Duration allowance = patience.allowance(work, Clock::now());
  const Instant start = Clock::now();
  const bool drained = is_drained(allowance);
  ArrivalTimer::note_drain(Clock::now() - start);
  if (drained) {
    patience.succeeded();
    return true;
  }
  patience.failed(work, allowance, Clock::now());
  return false;
}

bool Context::shut_out_launches(Duration patience) {
  guarded_ = true;
  return poll_until([&] { return launches_in_flight_.load() == 0; }, patience);
}

bool Context::close_pass(bool wait) {
  const auto mode = collector_->open_pass();
  if (!mode) return true;
  if (launching_ || spanning_) return false;
  if (pass_is_span_ && !capturing()) collector_->end_range();
  // Launches in an auto range have ended by the time they return.
  if (mode == RangeMode::kUser || spoiled_) {
    if (launches_in_flight_.load() > 0) return false;
    if (!(wait && !spoiled_ ? wait_drained(last_work_) : is_drained(spoiled_ && wait ? 0ms : kGlance))) return false;
  }
  if (std::exchange(spoiled_, false)) collector_->spoil();
  if (std::exchange(pass_is_span_, false)) collector_->seal(span_contents_);
  head_.ended(id_, WatchKind::kMeasured);
  const Instant start = Clock::now();
  if (collector_->close_pass()) yield_if_asked(true);
  ArrivalTimer::note_own_work(Clock::now() - start);
  return true;
}

bool Context::await_measured_launch(Access& access) {
  if (!launching_) return true;
  const Duration allowance = patience_.allowance(last_work_, Clock::now());
  const bool returned = poll_until(
      [&] {
        access.unlock();
        std::this_thread::yield();
        access.relock();
        return !launching_;
      },
      allowance);
  if (!returned) patience_.failed(last_work_, allowance, Clock::now());
  return returned;
}

void Context::admit_slowly() {
  do {
    depart();
    ApiPause::await();
    Access access(*this);
    const bool intrudes = access.live() && collector_->open_pass() && !spanning_ && !ApiPause::is_on();
    if (intrudes && !(await_measured_launch(access) && close_pass(true))) {
      spoiled_ = true;
      head_.ended(id_, WatchKind::kMeasured);  // From here on, the context may stay busy for good reasons.
    }
    ++launches_in_flight_;
  } while (ApiPause::is_on());
}

void Context::admit_without_calls() {
  launches_in_flight_.fetch_add(1);
  if (!guarded_.load()) return;
  const std::lock_guard lock(mutex_);
  if (!retired_ && collector_ && collector_->open_pass() && !spanning_) spoiled_ = true;
}

void Context::end_batch() {
  if (!guarded_) return;
  const Access access(*this);
  if (access.live() && !capturing()) close_pass(true);
}

void Context::before_copy() {
  if (!guarded_ || spanning_) return;
  const Access access(*this);
  // An auto range covers its kernel alone. A user range would count the copy's traffic too.
  if (access.live() && collector_->open_pass() == RangeMode::kUser && !close_pass(true)) spoiled_ = true;
}

void Context::before_graph(bool launches) {
  if (!guarded_) return;
  Access access(*this);
  if (access.live() && launches && spanning_) collector_->note_graph();
  if (!access.live() || !collector_->endangers_graphs()) return;
  if (!spanning_ && await_measured_launch(access) && close_pass(true)) return;
  if (spanning_) wait_drained(last_work_);
  collector_->spare_graphs();
}

void Context::synchronised() {
  waits_.fetch_add(1, std::memory_order_relaxed);
  if (!active_) return;
  const Access access(*this);
  if (!access.live() || capturing()) return;
  if (!in_lane_ && !collector_->is_planned()) close_pass(false);
  collector_->results().collect_timings();
}

void Context::capture_begins() {
  ApiPause::await();
  Access access(*this);
  if (access.live() && await_measured_launch(access)) close_pass(true);
  ++captures_;
}

bool Context::enter_lane() {
  // Only a holder that gets nowhere counts: it may be waiting for this very launch.
  for (uint64_t entries = lane_entries_; !poll_until([&] { return !in_lane_.exchange(true); }, kLaneTimeout);) {
    ApiPause::await();
    if (!in_lane_.exchange(true)) break;
    if (std::exchange(entries, lane_entries_.load()) == lane_entries_) return false;
  }
  ++lane_entries_;
  const Access access(*this);
  if (!stats_) stats_.emplace();
  has_stats_ = true;
  if (!collector_) collector_.emplace(handle_, stats_->device().index, head_);
  return true;
}

void Context::leave_lane() { in_lane_ = at_gate_ = false; }

void Context::separate(uint64_t signature, Fields names) {
  const Access access(*this);
  if (!close_pass(true)) return;
  const auto token_of = [&](const Traits& traits) { return works_.token_of(traits); };
  for (const auto& [from, to] : collector_->results().separate(signature, names, token_of))
    works_.move_result(from, to);
  collector_->forget_dropped();
}

Context::Standing Context::approach(WorkKey work, const std::optional<Place>& place) {
  const Access access(*this);
  OpenResults& results = collector_->results();
  if (!collector_->fits(work)) close_pass(true);
  if (collector_->open_pass() != RangeMode::kUser) results.drop_stand_in(work);
  collector_->forget_dropped();
  at_gate_ = true;
  const bool in_batch = collector_->fits(work) && collector_->is_planned();
  return {results.contains(work), in_batch, in_batch || (place && results.has_work_in(*place->step, true)),
          in_batch || (place && results.has_work_in(*place->step, false)), results.is_retake(work)};
}

void Context::locked(const std::function<void()>& action) {
  const Access access(*this);
  action();
}

void Context::fall_back_to_spread(WorkKey work, const std::string& reason) {
  locked([&] { collector_->fall_back_to_spread(work, reason); });
}

void Context::suspend(WorkKey work) {
  locked([&] { collector_->suspend(work); });
}

bool Context::settle(Duration patience) {
  const Access access(*this);
  return is_drained(patience) && close_pass(true);
}

bool Context::stand_still(WorkKey work) {
  if (!poll_until([&] { return launches_in_flight_.load() == 0; }, kLaneTimeout)) return false;
  const Access access(*this);
  return retired_ || (wait_drained(work) && (!access.live() || close_pass(true)));
}

void Context::give_back_memory() {
  const Access access(*this);
  has_borrowed_ = true;
  last_launch_ = Clock::now();
  free_borrowed_memory();
}

void Context::free_borrowed_memory() {
  if (!has_borrowed_ || collector_->open_pass() || !shut_out_launches(kGlance) || !is_drained(kGlance)) return;
  snapshot_.free_device();
  hasher_.free();
  has_borrowed_ = false;
}

void Context::flush_caches() try {
  has_borrowed_ = true;
  hasher_.flush_caches(stats_->device().index);
} catch (const std::runtime_error& error) {
  head_.tell(Notice::Level::kWarning,
             std::string("Some passes ran without the caches being flushed: ") + error.what() + ".");
}

bool Context::has_room() const { return open_results_ < limits::kOpenResults; }

bool Context::drain(WorkKey work) {
  const Access access(*this);
  return wait_drained(work);
}

bool Context::drain_after_gate(WorkKey work) {
  const Access access(*this);
  return wait_drained(work, patience_after_gate_);
}

void Context::open(WorkKey work, const std::function<std::optional<Result>()>& make, OpenResults::Origin origin,
                   std::optional<WorkKey> replaces, SavedCounters counters) {
  opening_ = true;
  if (auto result = make()) {
    const Access access(*this);
    if (result->revision > 0) {
      collector_->resume(work, std::move(*result), std::move(counters));
    } else if (!replaces || collector_->results().contains(*replaces)) {
      collector_->open(work, std::move(*result), std::move(origin), replaces);
    }
  }
  opening_ = false;
}

void Context::miss(WorkKey work, const std::string& reason) {
  const Access access(*this);
  if (collector_->results().contains(work)) collector_->results().miss(work, reason);
}

bool Context::measure(PassRequest candidate, const std::string& kernel) {
  const Access access(*this);
  last_launch_ = Clock::now();
  const bool joins = candidate.joins_others() && !spoiled_ && collector_->fits(candidate.work);
  if (!joins) {
    // Another thread may have launched since the gate.
    const bool quiet = close_pass(true) && shut_out_launches(kLaneTimeout) && wait_drained(candidate.work);
    if (!collector_->results().contains(candidate.work)) return false;
    if (!quiet) {
      collector_->results().miss(candidate.work, "the GPU was busy with earlier work");
      return false;
    }
    if (candidate.may_block) collector_->try_auto_ranges([&] { flush_caches(); });
  }
  if (collector_->lacks_auto_ranges()) candidate.may_block = false;
  if (!collector_->results().contains(candidate.work) && !(joins && collector_->is_planned())) return false;
  if (candidate.flush) flush_caches();
  if (!collector_->measure(candidate)) return false;
  any_has_measured_ = true;
  span_contents_ = 0;
  spanning_ = pass_is_span_ = candidate.spans;
  if (collector_->open_pass() && !candidate.spans) head_.running(id_, WatchKind::kMeasured, kernel);
  last_work_ = candidate.work;
  return launching_ = true;
}

void Context::watch(const std::string& kernel, CUstream stream) {
  const Access access(*this);
  update_watch();
  to_watch_ = {kernel, stream};
  if (watch_.empty()) head_.running(id_, WatchKind::kCommunicating, kernel);  // The launch itself may block.
}

void Context::update_watch() {
  if (!watch_.update()) return;
  if (watch_.empty()) return head_.ended(id_, WatchKind::kCommunicating);
  head_.running(id_, WatchKind::kCommunicating, watch_.oldest());
}

void Context::launch_begins(bool as_expected) {
  const Access access(*this);
  if (!launching_) return;
  spoiled_ = spoiled_ || !as_expected;
  collector_->restart_timer();
}

void Context::launch_returned(bool succeeded) {
  const Access access(*this);
  at_gate_ = false;
  if (const auto watched = std::exchange(to_watch_, std::nullopt)) {
    watch_.add(watched->first, watched->second);
    update_watch();
  }
  if (!std::exchange(launching_, false)) return;

  last_launch_ = Clock::now();
  collector_->launch_returned(succeeded);
  // A range holds nothing up once the launch has returned, however long the kernel waits. A probe still may.
  if (!collector_->probing()) head_.ended(id_, WatchKind::kMeasured);
  // Waiting here for a kernel in a user range would hang NCCL, which has yet to post its proxy work.
  if (collector_->open_pass() != RangeMode::kAuto) return;
  if (collector_->filled() || !succeeded) close_pass(true);
}

bool Context::release_counters(Duration patience) {
  if (!collector_->holds_counters()) return true;
  if (collector_->open_pass() || !shut_out_launches(patience) || !is_drained(patience)) return false;
  collector_->release_counters();
  return true;
}

void Context::yield_now() {
  const Access access(*this);
  if (!close_pass(true) || !release_counters(kLaneTimeout)) return;
  asked_to_yield_ = false;
  head_.take_yield_request(id_);
  head_.send(Yielded{stats_->device().uuid, id_});
}

void Context::yield_if_done() {
  bool asked = false;
  locked([&] { asked = asked_to_yield_ = head_.take_yield_request(id_) || asked_to_yield_; });
  if (asked && !has_open_results()) yield_now();
}

// Never between an arrival and its launch: the head may have given this context the turn meanwhile.
void Context::yield_if_asked(bool at_pause) {
  asked_to_yield_ = head_.take_yield_request(id_) || asked_to_yield_;
  if (!asked_to_yield_ || !at_pause || at_gate_ || !release_counters(kGlance)) return;
  asked_to_yield_ = false;
  head_.send(Yielded{stats_->device().uuid, id_});
}

bool Context::tend() {
  if (retired_ || capturing()) return false;
  const Access access(*this);
  if (!access.live() || capturing() || spanning_) return false;
  if (!to_watch_ && !launching_) update_watch();
  if (in_lane_) return false;
  const Duration idle = Clock::now() - last_launch_;
  if (collector_->open_pass() == RangeMode::kUser || spoiled_ ||
      idle > (collector_->is_planned() ? kPlannedBatchDeadline : kBatchDeadline)) {
    close_pass(false);
  }
  if (idle > kRetakeDeadline && !collector_->open_pass()) {
    collector_->results().drop_retakes();
    collector_->forget_dropped();
  }
  collector_->results().collect_timings();
  yield_if_asked(idle > kBatchDeadline || collector_->results().size() == 0);
  if (idle > kBatchDeadline) free_borrowed_memory();
  if (idle > kSnapshotDeadline) snapshot_.free_host();
  if (idle > kIdleDeadline && collector_->results().size() == 0) release_counters(kGlance);
  return collector_->open_pass() == RangeMode::kUser && !spoiled_;
}

bool Context::await_idle(Duration patience) {
  const Access access(*this);
  return retired_ || is_drained(patience);
}

bool Context::wind_down(Duration patience) {
  Access access(*this);
  if (!access.live()) return true;
  head_.ended(id_, WatchKind::kCommunicating);
  if (launching_ || capturing()) return false;
  spanning_ = false;
  if (active_) is_drained(patience);
  collector_->results().collect_timings();
  const bool closed = close_pass(false);
  if (in_lane_) return false;
  free_borrowed_memory();
  snapshot_.free_host();
  return closed && release_counters(kGlance) && !collector_->results().awaits_timings();
}

void Context::dismantle(Duration patience) {
  if (!wind_down(patience)) return;
  const Access access(*this);
  retire();
  collector_.reset();
  drain_event_.reset();
  watch_ = {};
}

void Context::retire() {
  if (retired_.exchange(true)) return;
  guarded_ = active_ = false;
  open_results_ = 0;
  for (const WatchKind concern : {WatchKind::kMeasured, WatchKind::kCommunicating}) head_.ended(id_, concern);
  if (has_stats_) head_.send(Yielded{stats_->device().uuid, id_});
}

}  // namespace prof
