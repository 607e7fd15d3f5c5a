#include "injection/standby.h"

#include <fmt/format.h>
#include <malloc.h>

#include <thread>
#include <utility>

#include "base/log.h"
#include "injection/annotations/nvtx_thread.h"
#include "injection/samplers/cubin_keeper.h"
#include "injection/support/threads.h"

namespace prof {
namespace {

using namespace std::chrono_literals;

constexpr Duration kRound = 50ms;
/// A cudaProfilerStart waits this long for the last capture to be written, and for the head to begin the next.
constexpr Duration kLongestStartWait = 30s;
/// A cudaProfilerStop waits this long for the results to leave the process, which may end right afterwards.
constexpr Duration kLongestStopWait = 10s;

/// Returns true for the first kernel of the thread's NCCL group, as nothing may wait between a group's kernels.
bool begins_group(const NcclCalls& nccl) {
  static thread_local uint64_t latest = 0;
  return std::exchange(latest, nccl.group_number()) != nccl.group_number();
}

}  // namespace

void Standby::CaptureSink::send(AgentToProf message) {
  if (!connection_.try_to_send(message, is_full_ ? 0s : kCaptureSilence) && !is_full_.exchange(true))
    connection_.stop_profiling("its prof takes no more messages");
}

Standby::Standby(ProfConnection& connection, Subscription& subscription, ProcessHistory& history,
                 Published<RankProfiler>& profiler)
    : connection_(connection),
      subscription_(subscription),
      history_(history),
      profiler_(profiler),
      hold_(launches_, history.labels.numbers, [this](StartReport report) { sink_.send(std::move(report)); }) {}

void Standby::start_thread() {
  start_agent_thread("prof-agent", [this] { run_thread(); });
}

// ---- On the program's threads ----

void Standby::before_launch(const LaunchCall& launch, const char* symbol, CUcontext context) {
  if (has_stream_capture() && is_captured(launch.stream)) return;
  const NcclCalls& nccl = per_thread<NvtxThread>().nccl();
  const bool is_nccl_kernel = !nccl.current().empty();
  const bool makes_calls = is_nccl_kernel || (launch.graph != nullptr && history_.labels.graphs.calls_of(launch.graph));
  const bool may_wait = (!is_nccl_kernel || begins_group(nccl)) && !has_stream_capture();
  if (may_wait && hold_.is_on()) [[unlikely]] {
    const auto kind = makes_calls ? StartReport::Hold::kNcclCall : StartReport::Hold::kKernel;
    hold_if_due({kind, launches_.count_of(launch, symbol), context});
  }
  launches_.add(launch, symbol, makes_calls);
  if (!makes_calls) return;
  if (const auto profiler = profiler_.use()) profiler->rank().set_staggered(false);
}

void Standby::stream_capture_begins() {
  const std::lock_guard lock(mutex_);  // A capture's profiler is published either before this, or after its end.
  ++stream_captures_;
}

void Standby::stream_capture_ended() {
  if (--stream_captures_ < 0) ++stream_captures_;  // The program has ended one that it never began.
}

void Standby::mark(bool starts, CUcontext context) {
  std::unique_lock lock(mutex_);
  if (std::exchange(is_marked_, starts) == starts || !connection_.rank().settings().captures_on_request) return;
  const bool is_own = settings_ && settings_->capture == CaptureOrigin::kProgram;
  if (starts && phase_ == Phase::kRunning && !is_own && !has_to_end_) {
    log_to_stderr(LogLevel::kWarning,
                  connection_.rank().name() + ": this cudaProfilerStart gets no report, as prof --capture is at work.");
  }
  lock.unlock();
  if (starts) return await_own_capture(context);
  connection_.try_to_send(ProfilerMark{false}, kCaptureSilence);
  if (!is_own) return;
  end_capture();
  lock.lock();
  changed_.wait_until(lock, Clock::now() + kLongestStopWait, [&] { return !has_to_end_; });
}

void Standby::await_own_capture(CUcontext context) {
  const Instant deadline = Clock::now() + kLongestStartWait;
  std::unique_lock lock(mutex_);
  if (!changed_.wait_until(lock, deadline, [&] { return !has_to_end_; })) return;
  const uint64_t answers = answers_;
  if (connection_.rank().stopped() || !connection_.try_to_send(ProfilerMark{true}, kCaptureSilence)) return;
  if (phase_ == Phase::kIdle) trouble_ = nullptr;
  const auto has_answer = [&] { return phase_ != Phase::kIdle || answers_ != answers || trouble_ != nullptr; };
  while (Clock::now() < deadline && !changed_.wait_until(lock, Clock::now() + kRound, has_answer)) {
  }
  lock.unlock();
  if (!has_stream_capture()) hold_if_due({.kind = StartReport::Hold::kProfilerStart, .context = context});
}

void Standby::hold_if_due(const StartHold::Stop& stop) {
  if (!hold_.hold_if_due(stop)) end_capture("the head never let it go");
}

void Standby::on_exit() {
  exiting_ = true;
  // Our own thread must not be inside CUPTI when its destructors run.
  const std::unique_lock idle(set_up_, 10s);
  if (const auto profiler = profiler_.use()) profiler->on_exit();
  send_modules();
  connection_.send(AgentExit{});
}

// ---- On the thread that reads the link ----

void Standby::on_order(StandbyOrder& order) {
  if (const auto* end = std::get_if<EndCapture>(&order)) end_capture(end->failure);
  const std::lock_guard lock(mutex_);
  const bool is_seeking = phase_ == Phase::kSeeking && !has_to_end_;
  match(
      order, [&](const PositionRequest&) { connection_.try_to_send(hold_.position(), 1s); },
      [&](const SeekStart& seek) {
        if (phase_ != Phase::kIdle) return;
        phase_ = Phase::kSeeking;
        ++answers_;
        trouble_ = nullptr;
        sink_.reset();
        if (seek.holds) hold_.seek();
      },
      [&](StartOrder& next) {
        if (is_seeking) hold_.follow(std::move(next));
      },
      [&](BeginCapture& begin) {
        if (!is_seeking) return;
        hold_.settle();
        settings_ = std::move(begin.settings);
        is_staggered_ = begin.is_staggered;
        phase_ = Phase::kPreparing;
      },
      [&](const LetGo&) { may_go_ = phase_ == Phase::kPreparing; },
      [&](const EndCapture& end) { answers_ += end.failure.empty() ? 0 : 1; }, [&](const DeclineStart&) { ++answers_; },
      [&](const ModuleRequest& request) { wanted_modules_.push_back(request.module); });
  changed_.notify_all();
}

// This takes only leaf locks. Our own thread does the rest within a round.
void Standby::on_link_trouble(const char* why) {
  const char* none = nullptr;
  trouble_.compare_exchange_strong(none, why);
  connection_.answers().stop();
  if (const auto profiler = profiler_.use()) profiler->stop_capture();
}

void Standby::end_capture(const std::string& failure) {
  const std::lock_guard lock(mutex_);
  if (phase_ == Phase::kIdle) return;
  if (!has_to_end_) failure_ = trouble_ != nullptr ? trouble_.load() : failure;
  has_to_end_ = true;
  hold_.release();
  if (const auto profiler = profiler_.use()) profiler->stop_capture();
  connection_.answers().stop();
  changed_.notify_all();
}

// ---- On our own thread ----

void Standby::run_thread() {
  const ReentryGuard guard;
  while (!exiting_) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, Instant::max(), [&] { return phase_ != Phase::kIdle || !wanted_modules_.empty(); });
    const bool has_capture = phase_ != Phase::kIdle;
    lock.unlock();
    if (has_capture) serve_capture();
    const std::lock_guard working(set_up_);
    if (!exiting_) send_modules();
  }
}

bool Standby::await(const std::function<bool()>& is_ready) {
  std::unique_lock lock(mutex_);
  const auto has_to_end = [&] { return has_to_end_ || trouble_ != nullptr || exiting_; };
  while (!changed_.wait_until(lock, Clock::now() + kRound, [&] { return has_to_end() || is_ready(); }))
    hold_.report_progress();
  return !has_to_end();
}

void Standby::serve_capture() {
  std::string failure;
  std::shared_ptr<Rank> rank;
  std::unique_ptr<RankProfiler> profiler;
  bool may_call_cupti = true;
  try {
    if (!subscription_.is_attached()) throw std::runtime_error(Subscription::kDetached);
    if (await([&] { return settings_ && !has_stream_capture(); })) {
      Rank& own = connection_.rank();
      rank = std::make_shared<Rank>(
          RankConfig{own.process(), settings_.value(), own.clock_offset_ns(), own.is_number_certain(), Clock::now()},
          sink_);
      profiler = prepare(rank);
    }
    // This runs under the lock, so no stream capture begins unseen between the test and the publishing.
    const auto begin = [&] {
      if (!may_go_ || has_stream_capture()) return false;
      profiler->begin_capture();
      rank->set_staggered(is_staggered_);
      if (is_marked_) profiler->selector().window().start();
      profiler_.publish(profiler.get());
      phase_ = Phase::kRunning;
      return true;
    };
    if (profiler && !await(begin)) profiler->stop_capture();
    hold_.release();
    if (profiler && trouble_ != nullptr) profiler->stop_capture();
    if (profiler && !exiting_) may_call_cupti = profiler->run();
  } catch (const std::exception& error) {
    failure = error.what();
  }
  end_capture(failure);
  if (profiler) take_apart(std::move(profiler), rank, may_call_cupti);
  connection_.set_capture(nullptr);
  tell_end();
  PROF_DEBUG("The capture has ended.");
}

void Standby::tell_end() {
  // The head may begin the next capture as soon as it hears of this one's end.
  for (bool has_told = false; !has_told && !exiting_ && !connection_.rank().stopped();) {
    std::unique_lock lock(mutex_);
    const std::string failure = fmt::format("{} cannot go on: {}.", connection_.rank().name_and_host(), failure_);
    has_told = connection_.try_to_send(CaptureEnded{failure_.empty() ? "" : failure}, 0s);
    if (has_told) {
      phase_ = Phase::kIdle;
      settings_.reset();
      may_go_ = has_to_end_ = false;
      changed_.notify_all();
    }
    lock.unlock();
    if (!has_told) std::this_thread::sleep_for(kRound);
  }
  if (connection_.rank().stopped()) exiting_ = true;
}

std::unique_ptr<RankProfiler> Standby::prepare(const std::shared_ptr<Rank>& rank) {
  const std::lock_guard working(set_up_);
  if (exiting_) return nullptr;
  ++capture_number;
  connection_.set_capture(rank);
  auto profiler = std::make_unique<RankProfiler>(*rank, connection_, subscription_, history_);
  try {
    // A sampler takes about a second to set up, which should be no part of the trace.
    if (CUcontext context = hold_.held_context(); context != nullptr && profiler->sampler() != nullptr) {
      const ContextScope current = push_context(context);
      profiler->sampler()->add_gpu(context);
      profiler->sampler()->await_start();
    }
  } catch (const std::runtime_error& error) {
    profiler->stand_down(error.what());
  }
  sink_.send(CaptureReady{});
  return profiler;
}

void Standby::take_apart(std::unique_ptr<RankProfiler> profiler, std::shared_ptr<Rank> rank, bool may_call_cupti) {
  // Until it is closed, the profiler has to hear of a context that the program destroys.
  try {
    const std::lock_guard working(set_up_);
    if (may_call_cupti && !exiting_) profiler->close_capture();
  } catch (const std::exception& error) {
    PROF_DEBUG("The capture could not be closed: {}.", error.what());
    may_call_cupti = false;
  }
  if (!exiting_) profiler_.withdraw();
  // A thread may be stuck in a launch call for as long as its GPU is. The head names a rank that takes too long.
  while (!exiting_ && !(profiler_.is_unused() && profiler->disconnect())) std::this_thread::sleep_for(1ms);
  const std::lock_guard working(set_up_);
  if (exiting_ || !may_call_cupti || profiler->is_dangling()) {
    static auto& abandoned = *new std::vector<std::pair<std::unique_ptr<RankProfiler>, std::shared_ptr<Rank>>>();
    abandoned.emplace_back(std::move(profiler), std::move(rank));
  }
  profiler.reset();
  malloc_trim(0);  // The capture's memory lies in the arenas of several threads, which would each keep theirs.
}

void Standby::send_modules() {
  std::unique_lock lock(mutex_);
  const std::vector<uint32_t> modules = std::exchange(wanted_modules_, {});
  lock.unlock();
  for (const uint32_t module : modules) {
    CubinKeeper::instance().send(module, sink_);
    sink_.send(CubinPart{.module = module});
  }
}

}  // namespace prof
