#include "injection/context/pass_driver.h"

#include "base/log.h"
#include "base/text.h"

namespace prof {

/// A retake whose work has not come for this long is given up, so that profiling can end.
constexpr Duration kRetakeDeadline = 30s;
/// Unused counters are freed after this long, for tools that cannot ask for them.
constexpr Duration kIdleCountersDeadline = 2s;
/// A snapshot on the host saves the next replay most of its work, but may be as large as the GPU's memory.
constexpr Duration kSnapshotDeadline = 30s;

void PassDriver::follow_range() {
  if (!context_.range.is_open) state_.range_ended();
}

bool PassDriver::react(PassEvent event) {
  const PassState::Action action = state_.on(event, Clock::now() - last_used_);
  if (action == PassState::Action::kKeep) return !state_.is_open();
  if (action != PassState::Action::kCannotClose && await_kernels(action)) {
    close_pass(event);
    return true;
  }
  state_.stayed_open(event);
  if (event == PassEvent::kOtherLaunch) stop_watching_pass();  // The context may now stay busy for good reasons.
  return false;
}

bool PassDriver::await_kernels(PassState::Action action) {
  if (state_.covers_range() && !context_.guard.capturing()) collector_.end_range();
  if (action == PassState::Action::kClose) return true;
  if (context_.guard.has_launches()) return false;
  if (action == PassState::Action::kCloseAfterDrain) return context_.drain.before(last_work_);
  return context_.drain.within(action == PassState::Action::kCloseAfterGlance ? kGlance : 0ms);
}

void PassDriver::close_pass(PassEvent cause) {
  PROF_DEBUG("The pass that ends with \"{}\" closed because {}.{}", abridged(last_kernel_, 80), describe(cause),
             state_.is_spoiled() ? " Other work ran inside it, so it gives nothing." : "");
  if (state_.is_spoiled()) collector_.spoil();
  if (state_.covers_range()) collector_.check_range_contents(context_.range.contents);
  stop_watching_pass();
  const Instant start = Clock::now();
  const bool has_completed_results = collector_.close_pass();
  state_.closed();
  if (has_completed_results) yield_at_pause();
  context_.rank.activity().overhead_ns += to_nanoseconds(Clock::now() - start);
}

PassDriver::Standing PassDriver::approach(WorkKey work, const std::optional<Place>& place) {
  if (!collector_.fits(work)) react(PassEvent::kOtherWork);
  if (collector_.open_pass() != RangeMode::kUser) results().drop_stand_in(work);
  collector_.forget_dropped();
  context_.slot.set_at_gate(true);
  const bool in_batch = collector_.fits(work) && collector_.is_planned();
  return {.has_result = results().contains(work),
          .in_batch = in_batch,
          .mid_step = in_batch || (place && results().has_work_in(*place->step, true)),
          .keeps_counters = in_batch || (place && results().has_work_in(*place->step, false)),
          .retakes = results().is_retake(work)};
}

void PassDriver::miss(WorkKey work, const std::string& reason) {
  if (results().contains(work)) results().miss(work, reason);
}

bool PassDriver::measure(PassRequest request, const std::string& kernel) {
  last_used_ = Clock::now();
  const bool joins = request.can_join_batch() && !state_.is_spoiled() && collector_.fits(request.work);
  if (!joins) {
    // Another thread may have launched since the gate.
    if (!react(PassEvent::kOtherWork) || !context_.guard.shut_out(kOtherThreadTimeout) ||
        !context_.drain.before(request.work)) {
      miss(request.work, "the GPU was busy with earlier work");
      return false;
    }
    if (request.may_block && results().contains(request.work)) collector_.try_auto_ranges([&] { flush_caches(); });
  }
  const bool is_filler = joins && collector_.is_planned();
  if (!results().contains(request.work) && !is_filler) return false;
  if (collector_.lacks_auto_ranges()) request.may_block = false;
  if (request.flushes_caches) flush_caches();
  if (!collector_.measure(request)) return false;

  context_.rank.activity().has_measured = true;
  std::optional<PassState::Batch> batch;
  if (const auto mode = collector_.open_pass())
    batch = {*mode, collector_.is_planned(), collector_.is_full(), request.begins_range};
  state_.launch_begins(batch);
  context_.range.contents = 0;
  context_.range.is_open = request.begins_range;
  if (batch && !request.begins_range)
    context_.rank.activity().kernel_began(context_.id, Activity::Watch::kMeasured, kernel);
  last_work_ = request.work;
  if (is_debug_log_on()) last_kernel_ = kernel;
  return true;
}

void PassDriver::launch_begins(bool is_the_expected_one) {
  if (!state_.is_launching()) return;
  if (!is_the_expected_one) state_.spoil();
  collector_.restart_timer();
}

void PassDriver::launch_returned(bool succeeded) {
  context_.slot.set_at_gate(false);
  hang_watch_.launch_returned();
  if (!state_.is_launching()) return;
  last_used_ = Clock::now();
  state_.launch_returned(succeeded);
  collector_.launch_returned(succeeded);
  // The range profiler blocks nothing once the launch has returned, however long the kernel waits. A sampler still may.
  if (!collector_.is_sampling()) stop_watching_pass();
  react(PassEvent::kLaunchReturned);
}

void PassDriver::flush_caches() try {
  has_borrowed_memory_ = true;
  context_.gpu->flush_caches();
} catch (const std::runtime_error& error) {
  context_.rank.tell(Notice::Level::kWarning,
                     std::string("Some passes ran without the caches being flushed: ") + error.what() + ".");
}

void PassDriver::give_back_memory() {
  has_borrowed_memory_ = true;
  last_used_ = Clock::now();
  free_borrowed_memory();
}

void PassDriver::free_borrowed_memory() {
  if (!has_borrowed_memory_ || state_.is_open() || !quiesce(kGlance)) return;
  context_.gpu->free_device_memory();
  has_borrowed_memory_ = false;
}

bool PassDriver::release_counters(Duration timeout) {
  if (!collector_.holds_counters()) return true;
  if (state_.is_open() || !quiesce(timeout)) return false;
  collector_.release_counters();
  return true;
}

void PassDriver::yield(Duration timeout) {
  if (!release_counters(timeout)) return;
  PROF_DEBUG("Context {} has given up the GPU's counters for another rank.", context_.id);
  context_.rank.set_yield_request(context_.id, false);
  context_.rank.send(Yielded{context_.gpu->device().uuid, context_.id});
}

void PassDriver::yield_now() {
  if (react(PassEvent::kYield)) yield(kOtherThreadTimeout);
}

void PassDriver::yield_if_done() {
  if (context_.rank.has_yield_request(context_.id) && results().size() == 0) yield_now();
}

void PassDriver::yield_at_pause() {
  // Never between an arrival and its launch, as the head may have given this context the turn meanwhile.
  if (context_.rank.has_yield_request(context_.id) && !context_.slot.is_at_gate()) yield(kGlance);
}

void PassDriver::poll() {
  if (!hang_watch_.is_expecting() && !state_.is_launching()) hang_watch_.poll();
  if (context_.slot.is_held()) return;
  const Duration idle = Clock::now() - last_used_;
  if (react(PassEvent::kTick) && idle > kRetakeDeadline) {
    results().drop_retakes();
    collector_.forget_dropped();
  }
  results().collect_timings();
  if (idle > kBatchDeadline || results().size() == 0) yield_at_pause();
  if (idle > kBatchDeadline) free_borrowed_memory();
  if (idle > kSnapshotDeadline) context_.gpu->free_host_memory();
  if (idle > kIdleCountersDeadline && results().size() == 0) release_counters(kGlance);
}

bool PassDriver::flush(Duration timeout) {
  context_.rank.activity().kernel_ended(context_.id, Activity::Watch::kCommunicating);
  if (state_.is_launching() || context_.guard.capturing()) return false;
  context_.range.is_open = false;
  follow_range();
  if (state_.is_open() || results().awaits_timings()) context_.drain.within(timeout);
  results().collect_timings();
  const bool closed = react(PassEvent::kExit);
  if (context_.slot.is_held()) return false;
  free_borrowed_memory();
  context_.gpu->free_host_memory();
  return closed && release_counters(std::max<Duration>(timeout, kGlance)) && !results().awaits_timings();
}

}  // namespace prof
