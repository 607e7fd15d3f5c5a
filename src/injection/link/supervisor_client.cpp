#include "injection/link/supervisor_client.h"

#include <fmt/format.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <filesystem>
#include <thread>
#include <utility>

#include "base/poll.h"
#include "base/processes.h"
#include "communicator/shmem.h"
#include "launcher/launcher.h"
#include "protocol/codec.h"

namespace prof {
namespace {

using namespace std::chrono_literals;

constexpr Duration kHeartbeatInterval = 250ms;
// The settings have not arrived yet. `prof` answers at once, unless the head is out of reach.
constexpr Duration kWelcomeTimeout = 150s;
constexpr int64_t kLeastLeadNs = 100'000;
constexpr int64_t kLongestWaitNs = 10'000'000;

Hello introduce() {
  std::error_code ignored;
  Hello hello{
      .pid = getpid(), .program = std::filesystem::read_symlink("/proc/self/exe", ignored), .host = host_name()};
  if (const auto placement = detect_placement()) {
    hello.rank = placement->rank;
    hello.launcher_id = placement->launch();
    hello.siblings = placement->local_size;
  }
  return hello;
}

}  // namespace

SupervisorClient::SupervisorClient(const std::string& socket) {
  const Instant deadline = Clock::now() + kWelcomeTimeout;
  link_ = connect_shmem(socket, deadline);
  const Hello hello = introduce();
  const int64_t asked_ns = now_ns();
  link_->send(encode<AgentToProf>(hello), deadline);
  std::optional<AgentConfig> welcome;
  while (!welcome) {
    const auto event = link_->receive(deadline);
    if (!event || event->kind == Event::Kind::kClosed) throw CommunicatorError("prof did not admit it");
    const auto message = decode<ProfToAgent>(event->bytes);
    if (!message) throw CommunicatorError("prof and its agent are from different releases");
    if (std::holds_alternative<StopProfiling>(*message)) throw NotTargeted();
    if (const auto* answer = std::get_if<AgentConfig>(&*message)) welcome = *answer;
  }
  process_ = {welcome->rank, hello.pid, hello.program, hello.host};
  settings_ = welcome->settings;
  if (is_running(welcome->launcher_pid)) launcher_pid_ = welcome->launcher_pid;
  if (const int64_t own_ns = now_ns(); welcome->now_ns < asked_ns || welcome->now_ns > own_ns)
    clock_offset_ns_ = welcome->now_ns - own_ns;
  start_agent_thread("prof-link", [this] {
    try {
      listen();
      end_with_launcher();
    } catch (const std::exception& error) {
      dismiss(error.what());
    }
  });
}

void SupervisorClient::send(const AgentToProf& message) {
  const auto* event = std::get_if<AgentEvent>(&message);
  const bool is_heartbeat = std::get_if<Heartbeat>(event) != nullptr;
  const bool is_goodbye = std::get_if<AgentExit>(event) != nullptr;
  const std::string bytes = encode<AgentToProf>(message);
  const std::lock_guard lock(send_mutex_);
  // With no goodbye the rank counts as lost, so the gap shows either way.
  if (!report_gap() && is_goodbye) return;
  const Duration patience = stopped_ ? 1s : from_seconds(settings_.communicator_timeout_s);
  if (link_->send(bytes, Clock::now() + patience)) return;
  constexpr const char* kFull = "it takes no more messages";
  dismiss(kFull);
  if (!is_heartbeat) gap_ = kFull;
}

bool SupervisorClient::report_gap() {
  const char* why = gap_;
  if (why == nullptr) return true;
  const Notice notice{Notice::Level::kDegraded,
                      fmt::format("Rank {} on {} gave up on its prof, as {}. Its later results are missing. Raise "
                                  "--communicator-timeout if prof has to be stopped for so long.",
                                  process_.rank, process_.host, why)};
  if (!link_->send(encode<AgentToProf>(notice), Clock::now())) return false;
  gap_ = nullptr;
  link_->send(encode<AgentToProf>(AgentExit{}), Clock::now());  // No gate should wait for this rank.
  return true;
}

void SupervisorClient::end_with_launcher() const {
  if (launcher_pid_ == 0) return;
  while (is_running(launcher_pid_)) std::this_thread::sleep_for(kHeartbeatInterval);
  kill(getpid(), SIGKILL);
}

void SupervisorClient::tell(Notice::Level level, const std::string& text) {
  {
    const std::lock_guard lock(mutex_);
    if (!told_.insert(text).second) return;
  }
  send(Notice{level, text});
}

Release SupervisorClient::arrive(GateArrival arrival, const std::function<void()>& yield) {
  return ask_release(std::move(arrival), yield);
}

Release SupervisorClient::arrive(ReplayStep step, const std::function<void()>& yield) {
  return ask_release(std::move(step), yield);
}

Release SupervisorClient::arrive(BarrierArrival arrival) {
  return ask_release(arrival, [] {});
}

template <class Question>
Release SupervisorClient::ask_release(Question question, const std::function<void()>& yield) {
  question.lead_ns = kLeastLeadNs + 2 * lead_ns_;
  Release release = ask<Release>(std::move(question), yield);
  // The longest of late, as an answer takes far longer when it has to wake us.
  const int64_t taken_ns = std::min(now_ns() - release.at_ns + release.lead_ns, kLongestWaitNs);
  if (release.at_ns != 0) lead_ns_ = std::max(lead_ns_ * 7 / 8, taken_ns);
  return release;
}

void SupervisorClient::await(const Release& release) const {
  // Sleep may end far too late. Spinning alone would hold up whoever has yet to pass the release on, on this core.
  constexpr int64_t kSpinNs = 3000;
  const int64_t until_ns = std::min(release.at_ns, now_ns() + kLongestWaitNs);
  for (int64_t left_ns = 0; (left_ns = until_ns - now_ns()) > 0;) {
    if (left_ns > kSpinNs) std::this_thread::yield();
  }
}

ResumeState SupervisorClient::recall(ResumeQuery launch) {
  return ask<ResumeState>(std::move(launch), [] {});
}

template <class Answer, class Question>
Answer SupervisorClient::ask(Question question, const std::function<void()>& yield) {
  std::unique_lock lock(mutex_);
  const uint64_t ticket = question.ticket = ++last_ticket_;
  Wait& wait = waits_[ticket];
  lock.unlock();
  send(std::move(question));
  await_briefly(wait);
  // The head opens every gate by itself, after the roll call and a handover at the latest. This is the backstop.
  const Instant deadline =
      Clock::now() + from_seconds(2 * settings_.lockstep_timeout_s + settings_.communicator_timeout_s) + 20s;
  lock.lock();
  while (changed_.wait_until(lock, deadline, [&] { return wait.answer || wait.yield || stopped_; }) &&
         std::exchange(wait.yield, false)) {
    lock.unlock();
    yield();
    lock.lock();
  }
  auto message = std::move(waits_.extract(ticket).mapped().answer);
  lock.unlock();
  if (auto* answer = message ? std::get_if<Answer>(&*message) : nullptr) return std::move(*answer);
  dismiss("a gate was never answered");
  return {};
}

bool SupervisorClient::take_yield_request(uint32_t context) {
  const std::lock_guard lock(mutex_);
  return yield_requests_.erase(context) > 0;
}

void SupervisorClient::running(uint32_t context, WatchKind concern, const std::string& kernel) {
  const std::lock_guard lock(mutex_);
  running_[{context, concern}] = {kernel, Clock::now()};
}

void SupervisorClient::ended(uint32_t context, WatchKind concern) {
  const std::lock_guard lock(mutex_);
  running_.erase({context, concern});
}

void SupervisorClient::abandon() const { close(link_->descriptor()); }

void SupervisorClient::await_briefly(const Wait& wait) {
  const std::unique_lock reading(reading_, std::try_to_lock);
  if (const std::lock_guard lock(mutex_); !reading || wait.answer || wait.yield) return;
  for (const Instant until = Clock::now() + kSpinWindow; !stopped_ && Clock::now() < until;) {
    const auto event = link_->try_receive();
    if (!event) {
      std::this_thread::yield();
      continue;
    }
    take(*event);
    if (const std::lock_guard lock(mutex_); wait.answer || wait.yield) break;
  }
  // That has `prof` wake the listener again.
  for (auto event = link_->receive(kOnlyPrepare); event && take(*event);) event = link_->receive(kOnlyPrepare);
}

void SupervisorClient::listen() {
  for (Instant next_beat = Clock::now();; wait_readable(link_->descriptor(), next_beat)) {
    if (Clock::now() >= next_beat) {
      send(heartbeat());
      next_beat = Clock::now() + kHeartbeatInterval;
      // In beats rather than by the clock, so that a suspended job survives.
      if (++silent_beats_ * kHeartbeatInterval > from_seconds(settings_.communicator_timeout_s) + 1s)
        dismiss("it has gone silent");
    }
    const std::lock_guard reading(reading_);
    while (const auto event = link_->receive({})) {
      if (!take(*event)) return;
    }
  }
}

bool SupervisorClient::take(const Event& event) {
  if (event.kind == Event::Kind::kClosed) {
    dismiss("it has ended");
    return false;
  }
  silent_beats_.store(0, std::memory_order_relaxed);
  if (auto message = decode<ProfToAgent>(event.bytes)) deliver(*message);
  return true;
}

void SupervisorClient::deliver(ProfToAgent& message) {
  match(
      message,
      [&](AnyOf<Release, ResumeState> auto& answer) {
        const std::lock_guard lock(mutex_);
        if (const auto wait = waits_.find(answer.ticket); wait != waits_.end()) wait->second.answer = std::move(answer);
        changed_.notify_all();
      },
      [&](const YieldRequest& request) {
        const std::lock_guard lock(mutex_);
        if (waits_.contains(request.ticket)) {
          waits_[request.ticket].yield = true;
        } else {
          yield_requests_.insert(request.context);
        }
        changed_.notify_all();
      },
      [&](const StopProfiling&) { dismiss(nullptr); },
      [](const AnyOf<AgentConfig, KeepAlive> auto&) {});  // A head that stands in for another accepts us again.
}

Heartbeat SupervisorClient::heartbeat() {
  const std::lock_guard lock(mutex_);
  Heartbeat beat{.busy = busy_ > 0};
  for (const auto& [key, running] : running_) {
    auto& longest = key.second == WatchKind::kMeasured ? beat.measured : beat.communicating;
    const double seconds = to_seconds(Clock::now() - running.since);
    if (!longest || seconds > longest->seconds) longest = {running.kernel, seconds};
  }
  return beat;
}

void SupervisorClient::dismiss(const char* why) {
  const std::lock_guard lock(mutex_);
  changed_.notify_all();
  if (stopped_.exchange(true) || why == nullptr) return;
  gap_ = why;
  // There may be nobody left to say it for us.
  dprintf(STDERR_FILENO,
          "==ERROR== Rank %d on %s has lost its prof: %s. The program goes on unprofiled; the report has what was "
          "measured so far.\n",
          process_.rank, process_.host.c_str(), why);
}

}  // namespace prof
