#include "injection/link/prof_connection.h"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <thread>
#include <utility>

#include "base/log.h"
#include "base/poll.h"
#include "base/processes.h"
#include "base/text.h"
#include "communicator/shmem.h"
#include "injection/support/threads.h"
#include "launcher/launcher.h"
#include "protocol/codec.h"

namespace prof {
namespace {

using namespace std::chrono_literals;

constexpr Duration kHeartbeatInterval = 250ms;
/// The user's timeouts come only with `prof`'s answer. It answers at once, unless the head is out of reach.
constexpr Duration kJoinTimeout = 150s;

Hello make_hello() {
  std::error_code ignored;
  Hello hello{
      .pid = getpid(), .program = std::filesystem::read_symlink("/proc/self/exe", ignored), .host = host_name()};
  if (const auto placement = detect_placement()) {
    hello.rank = placement->rank;
    hello.launcher_id = placement->launch();
    hello.siblings = placement->local_size;
    if (placement->started_by_hand) hello.world_size = placement->size;
  }
  hello.is_worker = std::filesystem::read_symlink(fmt::format("/proc/{}/exe", getppid()), ignored) == hello.program;
  hello.ancestors = ancestry_of(getppid());
  if (const auto status = status_of(getpid())) {
    hello.started_s = status->started_after_boot_s;
    hello.joined_s = hello.started_s + to_seconds(std::chrono::system_clock::now() - status->started);
  }
  return hello;
}

AgentConfig await_config(Link& link, Instant deadline) {
  while (true) {
    const auto event = link.receive(deadline);
    if (!event || event->kind == Event::Kind::kClosed) throw CommunicatorError("prof did not admit it");
    const auto message = decode<ProfToAgent>(event->bytes);
    if (!message) throw CommunicatorError("prof and its agent are from different releases");
    if (peek<StopProfiling>(*message) != nullptr) throw ProfConnection::NotTargeted();
    if (const auto* config = peek<AgentConfig>(*message)) return *config;
  }
}

}  // namespace

ProfConnection::ProfConnection(const std::string& socket) : rank_(join(socket), *this) {
  start_debug_log(lower_case(rank_.name()) + " agent");
}

void ProfConnection::start(StandbyListener* standby) {
  standby_ = standby;
  start_agent_thread("prof-link", [this] {
    try {
      listen();
      end_with_launcher();
    } catch (const std::exception& error) {
      listener_failure_ = error.what();
      give_up(listener_failure_.c_str());
    }
  });
}

RankConfig ProfConnection::join(const std::string& socket) {
  const Instant deadline = Clock::now() + kJoinTimeout;
  link_ = connect_shmem(socket, deadline);
  const Hello hello = make_hello();
  const int64_t asked_ns = to_nanoseconds(Clock::now());
  link_->send(encode<AgentToProf>(hello), deadline);
  AgentConfig config = await_config(*link_, deadline);
  const int64_t answered_ns = to_nanoseconds(Clock::now());
  if (is_running(config.launcher_pid)) launcher_pid_ = config.launcher_pid;
  const bool shares_clock = asked_ns <= config.now_ns && config.now_ns <= answered_ns;
  const int64_t clock_offset_ns = shares_clock ? 0 : config.now_ns - answered_ns;
  return {.process = {config.rank, hello.pid, hello.program, hello.host},
          .settings = std::move(config.settings),
          .clock_offset_ns = clock_offset_ns,
          .is_rank_certain = config.is_rank_certain,
          .job_began = Instant(std::chrono::nanoseconds(config.job_began_ns - clock_offset_ns))};
}

void ProfConnection::set_capture(std::shared_ptr<Rank> capture) {
  if (capture) answers_.resume();
  const std::lock_guard lock(capture_mutex_);
  capture_.swap(capture);
}

std::shared_ptr<Rank> ProfConnection::profiled_rank() {
  const std::lock_guard lock(capture_mutex_);
  return capture_ ? capture_ : std::shared_ptr<Rank>(std::shared_ptr<Rank>(), &rank_);
}

bool ProfConnection::try_to_send(const AgentToProf& message, Duration timeout) {
  const std::string bytes = encode<AgentToProf>(message);
  const std::lock_guard lock(sending_);
  return link_->send(bytes, Clock::now() + timeout);
}

void ProfConnection::send(AgentToProf message) {
  const std::string bytes = encode<AgentToProf>(message);
  const std::lock_guard lock(sending_);
  // A rank that ends without an AgentExit counts as lost, so the gap shows either way.
  if (!report_gap() && peek<AgentExit>(message) != nullptr) return;
  Duration timeout = standby_ != nullptr ? kCaptureSilence : from_seconds(rank_.settings().communicator_timeout_s);
  if (rank_.stopped()) timeout = 1s;
  if (link_->send(bytes, Clock::now() + timeout)) return;
  constexpr const char* kFull = "it takes no more messages";
  give_up(kFull);
  if (peek<Heartbeat>(message) == nullptr) gap_ = kFull;
}

bool ProfConnection::report_gap() {
  const char* why = gap_;
  if (why == nullptr) return true;
  const Notice notice{Notice::Level::kDegraded,
                      fmt::format("{} gave up on its prof, as {}. Its later results are missing. Raise "
                                  "--communicator-timeout if prof has to be stopped for so long.",
                                  rank_.name_and_host(), why)};
  if (!link_->send(encode<AgentToProf>(notice), Clock::now())) return false;
  gap_ = nullptr;
  link_->send(encode<AgentToProf>(AgentExit{}), Clock::now());  // No gate should wait for this rank.
  return true;
}

void ProfConnection::end_with_launcher() const {
  if (launcher_pid_ == 0) return;
  while (is_running(launcher_pid_)) std::this_thread::sleep_for(kHeartbeatInterval);
  kill(getpid(), SIGKILL);
}

void ProfConnection::abandon() const { close(link_->descriptor()); }

void ProfConnection::spin_for_answer(uint64_t ticket) {
  const std::unique_lock reading(reading_, std::try_to_lock);
  if (!reading || answers_.has_news(ticket)) return;
  for (const Instant until = Clock::now() + kSpinWindow; !rank_.stopped() && Clock::now() < until;) {
    const auto event = link_->try_receive();
    if (!event) {
      std::this_thread::yield();
      continue;
    }
    handle(*event);
    if (answers_.has_news(ticket)) break;
  }
  // This makes `prof` wake the listening thread again.
  for (auto event = link_->receive(kOnlyPrepare); event && handle(*event);) event = link_->receive(kOnlyPrepare);
}

// Silence is counted in beats rather than by the clock, so that a suspended job survives.
void ProfConnection::beat() {
  const Heartbeat heartbeat = profiled_rank()->activity().heartbeat();
  const Duration silence = ++silent_beats_ * kHeartbeatInterval;
  if (standby_ == nullptr) {
    send(heartbeat);
    if (silence > from_seconds(rank_.settings().communicator_timeout_s) + 1s) give_up("it has gone silent");
  } else if (silence > kCaptureSilence) {
    stop_profiling("its prof has gone silent");  // It may come back, and serve later captures.
  } else {
    try_to_send(heartbeat, 0s);
  }
}

void ProfConnection::listen() {
  for (Instant next_beat = Clock::now();; wait_readable(link_->descriptor(), next_beat)) {
    if (Clock::now() >= next_beat) {
      beat();
      next_beat = Clock::now() + kHeartbeatInterval;
    }
    const std::lock_guard reading(reading_);
    while (const auto event = link_->receive({})) {
      if (!handle(*event)) return;
    }
  }
}

bool ProfConnection::handle(const Event& event) {
  if (event.kind == Event::Kind::kClosed) {
    give_up("it has ended");
    return false;
  }
  silent_beats_.store(0, std::memory_order_relaxed);
  auto message = decode<ProfToAgent>(event.bytes);
  if (!message) return true;
  match(
      *message,
      [&](AnyOf<Release, ResumeState> auto& answer) {
        const uint64_t ticket = answer.ticket;
        answers_.deliver(ticket, std::move(answer));
      },
      [&](const YieldRequest& request) {
        if (!answers_.request_yield(request.ticket)) profiled_rank()->set_yield_request(request.context, true);
      },
      [&](const StopProfiling&) {
        profiled_rank()->stop();
        answers_.stop();
      },
      [&](const AgentConfig& config) {
        rank_.renumber(config.rank, config.is_rank_certain);
        profiled_rank()->renumber(config.rank, config.is_rank_certain);
        if (is_debug_log_on()) start_debug_log(lower_case(rank_.name()) + " agent");
      },
      [&](const CostsRequest&) { profiled_rank()->ask_for_tally(); },
      [&](const TopChoice& choice) { profiled_rank()->set_top_choice(choice); },
      [&](StandbyOrder& order) {
        if (standby_ != nullptr) standby_->on_order(order);
      },
      [](const KeepAlive&) {});
  return true;
}

void ProfConnection::stop_profiling(const char* why) {
  standby_ != nullptr ? standby_->on_link_trouble(why) : give_up(why);
}

void ProfConnection::give_up(const char* why) {
  if (!rank_.stop()) return;
  if (standby_ != nullptr) standby_->on_link_trouble(why);
  gap_ = why;
  // There may be nobody left to print it for us.
  const char* outlook =
      standby_ != nullptr ? ", and can no longer be captured" : " unprofiled; the report has what was measured so far";
  log_to_stderr(LogLevel::kError,
                fmt::format("{} has lost its prof: {}. The program goes on{}.", rank_.name_and_host(), why, outlook));
  answers_.stop();
}

}  // namespace prof
