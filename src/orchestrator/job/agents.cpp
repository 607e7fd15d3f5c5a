#include "orchestrator/job/agents.h"

#include "communicator/shmem.h"
#include "protocol/codec.h"

namespace prof {

Agents::Agents(Console& console, const Settings& settings, std::string own_launch, int launcher_pid, Admit admit)
    : console_(console),
      settings_(settings),
      admit_(std::move(admit)),
      timeout_(from_seconds(settings.communicator_timeout_s)),
      own_launch_(std::move(own_launch)),
      launcher_pid_(launcher_pid),
      socket_(unique_shmem_name()),
      hub_(listen_shmem(socket_)) {}

std::optional<Envelope> Agents::receive(Poll pace) {
  if (pace == Poll::kThorough && pulse_.beat(Clock::now())) {
    for (auto& [link, agent] : agents_) {
      hub_->send(link, encode({.message = Heartbeat{}}));
      if (!agent.welcomed || paused_) agent.heard_at = pulse_.elapsed();  // Its heartbeat starts with the welcome.
      if (pulse_.elapsed() - agent.heard_at > timeout_) return remove(link, {.silent = true});
    }
  }
  auto event = paused_ ? std::nullopt : next_event(*hub_, pace);
  if (!event) return std::nullopt;
  if (event->kind == Event::Kind::kClosed && agents_.contains(event->link)) return remove(event->link, {});
  if (is_other_version(event->bytes) && !agents_.contains(event->link)) hub_->drop(event->link);
  auto envelope = decode(event->bytes);
  // Anything unusable counts as a heartbeat, which nobody acts on: returning lets the caller's timers run.
  if (!envelope || !note(event->link, envelope->message, std::move(event->bytes))) envelope = {.message = Heartbeat{}};
  envelope->process = event->link;
  return envelope;
}

bool Agents::note(LinkId link, Message& message, std::string bytes) {
  const auto found = agents_.find(link);
  auto* hello = std::get_if<Hello>(&message);
  if ((found == agents_.end()) != (hello != nullptr)) return false;
  if (hello != nullptr && !admit_(*hello)) {
    hub_->send(link, encode({.message = StopProfiling{}}));
    return false;
  }
  if (hello != nullptr) {
    if (hello->launch == own_launch_) hello->siblings = 1;  // The launcher's other ranks are not below us.
    has_siblings_ =
        has_siblings_ || hello->siblings > 1 || (hello->rank > 0 && hello->launch != own_launch_) || !agents_.empty();
    ++admitted_;
    agents_[link] = {*hello, pulse_.elapsed()};
    console_.info("Connected to process " + std::to_string(hello->pid) + " (" + hello->program + ")");
    return true;
  }
  Agent& agent = found->second;
  agent.heard_at = pulse_.elapsed();
  if (const auto* arrival = std::get_if<Arrival>(&message); arrival != nullptr && arrival->ticket != 0) {
    agent.arrivals[arrival->ticket] = std::move(bytes);
  } else if (std::holds_alternative<Launched>(message) || std::holds_alternative<Finished>(message) ||
             std::holds_alternative<AgentExit>(message)) {
    if (agent.standing.size() < 3) agent.standing.push_back(message);
  }
  // An agent speaks only for itself.
  return !std::holds_alternative<PeerHello>(message) && !std::holds_alternative<PeerDone>(message) &&
         !std::holds_alternative<ProcessGone>(message) && !std::holds_alternative<RunEnded>(message) &&
         !std::holds_alternative<ClockQuery>(message) && !std::holds_alternative<Disassembly>(message) &&
         !std::holds_alternative<SourceFile>(message) && !std::holds_alternative<UploadPending>(message) &&
         !std::holds_alternative<UploadChunk>(message) && !std::holds_alternative<NodeArrival>(message) &&
         !std::holds_alternative<NodeHeartbeat>(message);
}

Envelope Agents::remove(LinkId link, ProcessGone gone) {
  if (!gone.silent) console_.info("Disconnected from process " + std::to_string(agents_.at(link).hello.pid));
  hub_->drop(link);
  agents_.erase(link);
  return {link, gone};
}

void Agents::send(Envelope envelope) {
  const auto found = agents_.find(envelope.process);
  if (found == agents_.end()) return;
  Agent& agent = found->second;
  if (const auto* release = std::get_if<Release>(&envelope.message)) agent.arrivals.erase(release->ticket);
  if (auto* welcome = std::get_if<AgentConfig>(&envelope.message)) {
    welcome->settings = settings_;
    welcome->now_ns = to_nanoseconds(Clock::now());
    welcome->launcher_pid = launcher_pid_;
    agent.hello.rank = welcome->rank;
    agent.welcomed = true;
  }
  hub_->send(envelope.process, encode(envelope));
}

std::vector<Envelope> Agents::replay() const {
  std::vector<Envelope> envelopes;
  envelopes.reserve(agents_.size());
  for (const auto& [link, agent] : agents_) envelopes.push_back({link, agent.hello});
  for (const auto& [link, agent] : agents_) {
    for (const auto& [ticket, bytes] : agent.arrivals) envelopes.push_back({link, decode(bytes).value().message});
    for (const Message& message : agent.standing) envelopes.push_back({link, message});
  }
  return envelopes;
}

}  // namespace prof
