#include "orchestrator/job/joining.h"

#include <poll.h>

#include <array>
#include <filesystem>
#include <thread>

#include "base/shell.h"
#include "base/text.h"
#include "orchestrator/job/head_connection.h"
#include "orchestrator/process/helper.h"
#include "orchestrator/process/program.h"
#include "passes/work.h"

namespace prof {
namespace {

/// Returns JobStart or JoinRejected, or nothing if a signal interrupts the wait.
std::optional<JobUpdate> await_answer(Joining& joining, Signals& signals, const std::function<bool()>& interrupted) {
  HeadLink& head_link = *joining.head_link;
  while (!interrupted()) {
    const auto incoming = head_link.receive(Poll::kThorough);
    if (!head_link.loss().empty()) {
      return JoinRejected{"The head on " + joining.head_host + " was lost before the job started: " + head_link.loss() +
                          ". Look at the output of rank 0."};
    }
    if (!incoming) {
      std::array<pollfd, 2> sources{{{signals.descriptor(), POLLIN, 0}, {head_link.descriptor(), POLLIN, 0}}};
      poll(sources.data(), sources.size(), milliseconds_until(head_link.next_deadline()));
    } else if (const auto* notice = peek<Notice>(*incoming)) {
      joining.notices.push_back(*notice);
    } else if (peek<JoinRejected>(*incoming) != nullptr || peek<JobStart>(*incoming) != nullptr) {
      return std::get<JobUpdate>(*incoming);
    }
  }
  return std::nullopt;
}

HeadServer::Standby list_on_standby(const Options& options) try {
  if (!options.program_capture_problem.empty()) return {.obstacle = options.program_capture_problem};
  return {std::make_unique<StandbyListing>(options.settings.standby, options.tcp.host, process_variable),
          shell_line(options.command.program)};
} catch (const CommunicatorError& error) {
  return {.obstacle = error.what()};
}

}  // namespace

PeerHello introduce(const Options& options, int peers) {
  PeerHello hello{.host = host_name(), .peers = peers, .settings = options.settings};
  // Peers from several launches each have a rank 0.
  const auto placement = detect_placement();
  if (placement && peers <= placement->size) {
    hello.rank = placement->rank;
    hello.launcher_id = placement->launch();
  }
  hello.has_launcher = placement && placement->has_launcher();
  std::error_code ignored;
  hello.command_hash = stable_hash(
      without_digits(std::filesystem::current_path(ignored).string() + shell_line(options.command.program)));
  return hello;
}

Joining join_job(const Options& options, const std::optional<ReportPath>& path, Signals& signals,
                 const HeadServer::FlushResults& flush_results) {
  raise_descriptor_limit();
  const double timeout_s = options.settings.communicator_timeout_s;
  const Instant deadline = Clock::now() + from_seconds(timeout_s);
  const RendezvousPlan plan = plan_rendezvous(detect_placement(), options.tcp);
  Joining joining{.head_host = plan.host};
  const auto interrupted = [&] {
    return joining.stop_signal != 0 || (joining.stop_signal = signals.stop_request()) != 0;
  };

  while (true) {
    const bool has_peers = options.communicator == CommunicatorKind::kTcp && plan.peers > 1;
    Rendezvous rendezvous =
        has_peers ? find_head(plan, process_variable, deadline, interrupted, start_relay) : Rendezvous();
    joining.alone = !rendezvous.failure.empty();
    joining.peers = rendezvous.hub || rendezvous.link ? plan.peers : 1;
    if (rendezvous.link) {
      joining.head_link = std::make_unique<HeadConnection>(std::move(rendezvous.link), timeout_s, rendezvous.relayed);
    } else {
      joining.is_listed = options.settings.is_standby() && !joining.alone;
      joining.head_link =
          std::make_unique<HeadServer>(options.settings, std::move(rendezvous), options.shmem_peers, flush_results,
                                       joining.is_listed ? list_on_standby(options) : HeadServer::Standby());
    }
    PeerHello hello = introduce(options, joining.peers);
    if (path && !joining.alone) {
      hello.report = path->name();
      hello.report_problem = path->problem();
    }
    joining.head_link->send(std::move(hello));

    const auto answer = await_answer(joining, signals, interrupted);
    if (!answer) return joining;
    const auto* refusal = std::get_if<JoinRejected>(&*answer);
    if (refusal == nullptr) {
      joining.start = std::get<JobStart>(*answer);
      return joining;
    }
    if (!refusal->for_now || Clock::now() + 2 * kHeartbeatInterval >= deadline) {
      joining.notices.push_back({Notice::Level::kError, refusal->reason});
      return joining;
    }
    joining.head_link.reset();
    std::this_thread::sleep_for(kHeartbeatInterval);
  }
}

}  // namespace prof
