#include "orchestrator/joining.h"

#include <poll.h>

#include <array>
#include <filesystem>
#include <thread>

#include "lockstep/work.h"
#include "model/shell.h"
#include "model/text.h"
#include "orchestrator/descriptor_limit.h"
#include "orchestrator/relay_starter.h"
#include "orchestrator/remote_head.h"

namespace prof {
namespace {

/// Nothing if interrupted.
std::optional<Message> await_answer(Joining& joining, Signals& signals, const std::function<bool()>& interrupted) {
  Uplink& uplink = *joining.uplink;
  while (!interrupted()) {
    const auto envelope = uplink.receive(Pace::kThorough);
    if (!uplink.loss().empty()) {
      return Refusal{"The head on " + joining.head_host + " was lost before the job started: " + uplink.loss() +
                     ". Look at the output of rank 0."};
    }
    if (!envelope) {
      std::array<pollfd, 2> sources{{{signals.descriptor(), POLLIN, 0}, {uplink.descriptor(), POLLIN, 0}}};
      poll(sources.data(), sources.size(), milliseconds_until(uplink.next_deadline()));
    } else if (const auto* notice = std::get_if<Notice>(&envelope->message)) {
      joining.notices.push_back(*notice);
    } else if (std::holds_alternative<Refusal>(envelope->message) ||
               std::holds_alternative<JobStart>(envelope->message)) {
      return envelope->message;
    }
  }
  return std::nullopt;
}

}  // namespace

PeerHello introduce(const Options& options, int peers) {
  PeerHello hello{.host = host_name(), .peers = peers, .settings = options.settings};
  // Peers from several launches each have a rank 0.
  const auto placement = detect_placement();
  if (placement && peers <= placement->size) {
    hello.rank = placement->rank;
    hello.launch = placement->launch();
  }
  hello.has_launcher = placement && placement->has_launcher();
  std::error_code ignored;
  hello.command = stable_hash(
      without_digits(std::filesystem::current_path(ignored).string() + shell_line(options.command.program)));
  return hello;
}

Joining join_job(const Options& options, const std::optional<ReportPath>& path, Signals& signals,
                 const LocalHead::SecureResults& secure_results) {
  raise_descriptor_limit();
  const double timeout_s = options.settings.communicator_timeout_s;
  const Instant deadline = Clock::now() + from_seconds(timeout_s);
  const MeetingPlan plan = plan_meeting(detect_placement(), options.tcp);
  Joining joining{.head_host = plan.host};
  const auto interrupted = [&] {
    return joining.stop_signal != 0 || (joining.stop_signal = signals.stop_request()) != 0;
  };

  while (true) {
    const bool has_peers = options.communicator == CommunicatorKind::kTcp && plan.peers > 1;
    Meeting meeting = has_peers ? meet(plan, process_variable, deadline, interrupted, start_relay) : Meeting();
    joining.alone = !meeting.failure.empty();
    joining.peers = meeting.hub || meeting.link ? plan.peers : 1;
    if (meeting.link) {
      joining.uplink = std::make_unique<RemoteHead>(std::move(meeting.link), timeout_s, meeting.relayed);
    } else {
      joining.uplink =
          std::make_unique<LocalHead>(options.settings, std::move(meeting), options.shmem_peers, secure_results);
    }
    PeerHello hello = introduce(options, joining.peers);
    if (path && !joining.alone) {
      hello.report = path->name();
      hello.report_problem = path->problem();
    }
    joining.uplink->send({.message = hello});

    const auto answer = await_answer(joining, signals, interrupted);
    if (!answer) return joining;
    const auto* refusal = std::get_if<Refusal>(&*answer);
    if (refusal == nullptr) {
      joining.start = std::get<JobStart>(*answer);
      return joining;
    }
    if (!refusal->for_now || Clock::now() + 2 * kHeartbeatInterval >= deadline) {
      joining.notices.push_back({Notice::Level::kError, refusal->reason});
      return joining;
    }
    joining.uplink.reset();
    std::this_thread::sleep_for(kHeartbeatInterval);
  }
}

}  // namespace prof
