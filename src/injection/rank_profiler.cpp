#include "injection/rank_profiler.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <thread>
#include <utility>

#include "base/log.h"
#include "injection/annotations/process_state.h"
#include "injection/cuda/kernel_timer.h"
#include "injection/cuda/other_tools.h"

namespace prof {
namespace {

using namespace std::chrono_literals;

constexpr Duration kPollInterval = 50ms;
/// A user range's duration runs on until it is closed, so an open one is polled this often.
constexpr Duration kUrgentPollInterval = 20us;
constexpr Duration kFinalDrain = 2s;
/// A gate at which all ranks arrived just before the end of --duration has opened by this time.
constexpr Duration kLastGate = 250ms;
/// After --duration, open results get as long again for their passes, and at least this.
constexpr Duration kLeastOvertime = 10s;
/// Ranks mostly end their tallies in the same step. If they wait for the choice there, a short job loses no more steps.
constexpr Duration kWaitForChoice = 100ms;
constexpr Duration kChoicePollInterval = 200us;
constexpr int kDetachTries = 100;
constexpr Duration kDetachDrain = 1ms;

/// MPI_Initialized may be called at any time, and stays true after MPI_Finalize.
bool has_started_mpi() {
  void* ask = dlsym(RTLD_DEFAULT, "MPI_Initialized");
  for (const char* name : {"libmpi.so.40", "libmpi.so.12"}) {  // Python loads it privately.
    void* library = ask == nullptr ? dlopen(name, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    if (library != nullptr) ask = dlsym(library, "MPI_Initialized");
  }
  int started = 0;
  if (ask != nullptr) reinterpret_cast<int (*)(int*)>(ask)(&started);
  return started != 0;
}

}  // namespace

RankProfiler::RankProfiler(Rank& rank, ProfConnection& connection, Subscription& subscription, ProcessHistory& history)
    : subscription_(subscription),
      history_(history),
      rank_(rank),
      pipeline_(rank, connection, history.memory, [this] { return contexts_.live(); }),
      launches_(rank_, pipeline_, history.graphs) {
  if (rank_.settings().trace || rank_.settings().top > 0) start_tracing();
}

void RankProfiler::start_tracing() try {
  if (!rank_.may_be_in(NumberList(rank_.settings().ranks))) return;
  Tracer::KernelListener listener;
  if (TopSelection* top = selector().top()) {
    listener = [top](uint32_t context, uint32_t correlation_id, const TraceEvent& kernel) {
      top->add(context, {correlation_id, kernel.symbol, kernel.start_ns, kernel.duration_ns});
    };
  }
  tracer_ = std::make_unique<Tracer>(rank_, history_.labels, selector().window(), std::move(listener));
  tracer_->start();
  if (rank_.settings().samples_trace()) sampler_ = std::make_unique<TraceSampler>(rank_, *tracer_, subscription_);
  steer_sampler();
} catch (const CuptiError& error) {
  rank_.tell(Notice::Level::kDegraded, fmt::format("{} is not traced: {}.", rank_.name_and_host(), error.what()));
}

void RankProfiler::steer_sampler() {
  if (sampler_) sampler_->follow_window();
}

void RankProfiler::mark(bool starts) {
  starts ? selector().window().start() : selector().window().stop();
  if (Tracer* active = tracer()) active->follow_marks();
  steer_sampler();
  if (starts && sampler_) sampler_->await_start();  // Or the window's first kernels would have no samples.
}

void RankProfiler::wake() {
  const std::lock_guard lock(waking_);
  woken_ = true;
  wake_.notify_all();
}

void RankProfiler::synchronised(Context& context) {
  context.synchronised();
  // The process may end with no warning. A capture's counts would go straight to the head, which is too often for that.
  if (!rank_.stopped() && !rank_.settings().is_capture()) send_coverage();
  if (detach_tries_left_ > 0) try_to_detach(context);
}

// The trace's records instrument the kernels, so they are off before any counter starts.
void RankProfiler::advance_top(bool has_waited) {
  TopSelection* top = selector().top();
  if (top == nullptr || !top->is_tallying()) return;
  const std::unique_lock alone(switching_, std::try_to_lock);
  if (!alone || !top->is_tallying() || stood_down_ || rank_.stopped()) return;
  if (top->send_tally_if_due() && has_waited && !std::exchange(has_awaited_choice_, true)) {
    for (const Instant until = Clock::now() + kWaitForChoice; !rank_.top_choice() && Clock::now() < until;)
      std::this_thread::sleep_for(kChoicePollInterval);
  }
  const auto choice = rank_.top_choice();
  if (!choice) return;
  // Other ranks may be at their first gates already, and our kernels may be waiting for theirs.
  pipeline_.unheld().send_all();
  if (!tracer_->try_to_end()) return;
  if (is_cupti_shared()) return stand_down("it shares CUPTI with another tool, which allows a trace but no counters");
  activity_timer::follow_own_trace();
  is_past_trace_ = true;
  top->begin_measuring(*choice);
  pipeline_.unheld().send_all();
  PROF_DEBUG("The trace has ended, and the chosen work is measured from now on.");
}

void RankProfiler::before_destroy(CUcontext doomed) {
  ApiPause::await();
  send_trace(Tracer::Occasion::kTimer);
  if (sampler_ && doomed != nullptr) sampler_->finish(doomed);
  history_.graphs.forget_launches(doomed);
  for (Context* context : contexts_.live()) {
    if (doomed == nullptr) context->flush(kFinalDrain);
    if (doomed == context->handle()) context->before_destroy(kFinalDrain);
  }
}

bool RankProfiler::run() {
  const bool is_capture = rank_.settings().is_capture();
  Duration flush_timeout{};
  for (Duration interval = kPollInterval;;) {
    {
      std::unique_lock lock(waking_);
      wake_.wait_until(lock, Clock::now() + interval, [&] { return std::exchange(woken_, false); });
    }
    const std::lock_guard working(housekeeping_);
    if (exiting_ || !check_attached()) return false;
    pipeline_.unheld().send_if_due();
    const bool ending = stood_down_ || rank_.stopped();
    const bool has_pass_to_close = visit_contexts(ending ? std::optional(flush_timeout) : std::nullopt);
    if (ending && (!is_capture || end_capture_trace()) && !has_pass_to_close) return true;
    // A capture has to free the counters even if the GPU is never idle by itself, so it holds launches ever longer.
    if (ending && is_capture) flush_timeout = std::clamp<Duration>(2 * flush_timeout, kGlance, kFinalDrain);
    interval = has_pass_to_close && !ending ? kUrgentPollInterval : kPollInterval;
    try {
      if (tracer_) tracer_->tick();
      steer_sampler();
      advance_top(false);
    } catch (const std::exception& error) {
      stand_down(error.what());
    }
    send_filter_stats(false);
    if (!is_capture) send_coverage();
    send_if_finished();
  }
}

void RankProfiler::begin_capture() {
  rank_.begin_at(Clock::now());
  selector().follow_start();
  if (tracer_) tracer_->follow_start();
  for (NcclChoice& choice : process_state().nccl_choices.all()) rank_.send(std::move(choice));
}

void RankProfiler::stop_capture() {
  rank_.stop();
  if (tracer_) tracer_->close_window();
  wake();
}

bool RankProfiler::end_capture_trace() try {
  const std::lock_guard alone(switching_);
  if (tracer() == nullptr) return true;
  activity_timer::follow_own_trace();
  is_past_trace_ = tracer_->try_to_end();
  return is_past_trace_;
} catch (const CuptiError& error) {
  stand_down(error.what());
  abandon_trace();
  return true;
}

void RankProfiler::close_capture() {
  if (sampler_) sampler_->finish();
  send_filter_stats(true);
  send_coverage();
  history_.graphs.forget_launches(nullptr);
  for (Context* context : contexts_.live()) context->before_destroy(kFinalDrain);
}

bool RankProfiler::disconnect() {
  process_state().ranges.stand_by();
  return Tracer::disconnect() && (!sampler_ || sampler_->disconnect()) &&
         !contexts_.any_of(&Context::has_launches_in_flight);
}

void RankProfiler::end_for_good() {
  const std::lock_guard working(housekeeping_);
  if (exiting_) return;
  PROF_DEBUG("Profiling is over, and the program runs on by itself.");
  if (sampler_) sampler_->finish();
  if (selector().top() != nullptr && tracer() != nullptr) abandon_trace();
  if (stood_down_ || tracer_ || contexts_.live().size() != 1) return stop_listening();
  detach_tries_left_ = kDetachTries;
}

void RankProfiler::abandon_trace() try {
  process_state().range_log.turn_off();
  tracer_->activity().retire();
} catch (const CuptiError& error) {
  PROF_DEBUG("The trace's records stay on: {}.", error.what());
}

bool RankProfiler::visit_contexts(std::optional<Duration> flush_timeout) {
  bool has_pass_to_close = false;
  for (Context* context : contexts_.live()) {
    try {
      if (flush_timeout ? !context->flush(*flush_timeout) : context->poll()) has_pass_to_close = true;
    } catch (const std::exception& error) {
      if (context->is_destroyed()) continue;
      context->mark_destroyed();
      stand_down(error.what());
    }
  }
  return has_pass_to_close;
}

bool RankProfiler::check_attached() {
  if (!subscription_.notice_finalize()) return true;
  contexts_.mark_all_destroyed();
  if (detach_tries_left_ <= 0)  // Otherwise profiling was over anyway.
    stand_down(fmt::format("{}. The results so far are kept", Subscription::kDetached));
  return false;
}

void RankProfiler::stop_listening() {
  detach_tries_left_ = 0;
  subscription_.stop();
  contexts_.mark_all_destroyed();
}

// A context that has had a profiler stays half a microsecond a launch slower, until CUPTI itself is detached. That is
// safe only from an exit callback with the GPU idle, and would end any tracing of the program's own.
void RankProfiler::try_to_detach(Context& context) {
  const std::unique_lock alone(housekeeping_, std::try_to_lock);
  if (!alone || exiting_ || !subscription_.is_on() || context.capturing()) return;
  if (contexts_.live().size() != 1 || --detach_tries_left_ <= 0) return stop_listening();
  if (!context.await_idle(kDetachDrain) || context.has_launches_in_flight()) return;
  const bool is_ours_alone = !is_cupti_in_other_use(context.handle());
  stop_listening();
  if (is_ours_alone) api().cuptiFinalize();
}

void RankProfiler::send_trace(Tracer::Occasion occasion) {
  if (tracer() == nullptr || !subscription_.is_on()) return;
  for (Context* context : contexts_.live()) {
    try {
      context->await_idle(kFinalDrain);
    } catch (const std::runtime_error&) {
      // A kernel has failed, or the driver is shutting down. What ended before that is still worth having.
    }
  }
  tracer_->send(occasion);
}

void RankProfiler::send_filter_stats(bool last) {
  if (auto stats = selector().filter_stats().take(last)) rank_.send(std::move(*stats));
}

void RankProfiler::send_coverage() {
  if (!rank_.settings().once_per_work) return;
  const std::lock_guard lock(coverage_mutex_);
  Coverage coverage{.process = rank_.process()};
  contexts_.add_to(coverage);
  has_coverage_ = has_coverage_ || !coverage.counts.empty();
  const bool has_news =
      std::exchange(covered_launches_, coverage.launches) != coverage.launches || !coverage.counts.empty();
  if (has_coverage_ && has_news) rank_.send(std::move(coverage));
}

bool RankProfiler::is_finished() {
  const Instant now = Clock::now();
  const Instant window_end = selector().window_end();
  if (rank_.settings().trace) return tracer_ ? tracer_->is_finished() : now >= window_end;
  if (TopSelection* top = selector().top())
    return top->is_overdue() || (top->opens_no_more() && std::ranges::all_of(contexts_.live(), &Context::is_settled));
  const Duration overtime = now > window_end ? now - window_end : Duration::zero();
  if (overtime > std::max(from_seconds(rank_.settings().duration_s.value_or(0)), kLeastOvertime)) return true;
  // A command's capture also ends when there is nothing more to be had.
  const bool has_all =
      rank_.settings().capture == CaptureOrigin::kCommand &&
      (pipeline_.policy().has_covered_step() || (!selector().rank_collects() && !rank_.settings().lockstep));
  const bool opens_no_more = overtime > kLastGate || has_all || selector().exhausted(contexts_.live());
  return opens_no_more && std::ranges::all_of(contexts_.live(), &Context::is_settled);
}

void RankProfiler::send_if_finished() {
  if (has_sent_finished_ || !is_finished()) return;
  has_sent_finished_ = true;
  rank_.send(Finished{});
}

void RankProfiler::stand_down(const std::string& reason) {
  if (stood_down_.exchange(true)) return;
  if (rank_.settings().is_capture()) return rank_.send(EndJob{"cannot go on: " + reason + "."});
  rank_.tell(Notice::Level::kDegraded, fmt::format("{} goes on unprofiled: {}.", rank_.name_and_host(), reason));
  rank_.send(AgentExit{});
}

void RankProfiler::on_exit() {
  if (exiting_.exchange(true)) return;
  try {
    // Our own thread must not be inside CUPTI when its destructors run.
    const std::unique_lock idle(housekeeping_, 10s);
    check_attached();
    for (Context* context : contexts_.live()) context->flush(kFinalDrain);
    send_trace(Tracer::Occasion::kExit);
  } catch (const std::exception& error) {
    stand_down(error.what());
  }
  if (sampler_) sampler_->finish();
  contexts_.mark_all_destroyed();
  send_filter_stats(true);
  send_coverage();
  pipeline_.unheld().send_all();
  if (!stood_down_.exchange(true) && !rank_.settings().is_capture())
    rank_.send(AgentExit{rank_.settings().is_app_replay() && has_started_mpi()});
}

}  // namespace prof
