#include "orchestrator/job/agents.h"

#include "communicator/shmem.h"
#include "protocol/codec.h"

namespace prof {

Agents::Agents(Console& console, const Settings& settings, std::optional<Placement> placement, int launcher_pid,
               Admit admit)
    : console_(console),
      settings_(settings),
      admit_(std::move(admit)),
      timeout_(from_seconds(settings.communicator_timeout_s)),
      placement_(std::move(placement)),
      launcher_pid_(launcher_pid),
      socket_(unique_shmem_name()),
      hub_(listen_shmem(socket_)) {}

std::optional<Agents::Incoming> Agents::receive(Poll pace) {
  if (pace == Poll::kThorough && heartbeat_.beat(Clock::now())) {
    for (auto& [link, agent] : agents_) {
      hub_->send(link, encode<ProfToAgent>(KeepAlive{}));
      // Its heartbeat starts with its AgentConfig. On standby, a process may be stopped for as long as its user likes.
      if (!agent.configured || paused_ || settings_.is_standby()) agent.heard_at = heartbeat_.elapsed();
      if (heartbeat_.elapsed() - agent.heard_at > timeout_) return remove({.process = link, .silent = true});
    }
  }
  auto event = paused_ ? std::nullopt : next_event(*hub_, pace);
  if (!event) return std::nullopt;
  if (event->kind == Event::Kind::kClosed && agents_.contains(event->link)) return remove({event->link});
  if (is_other_version(event->bytes) && !agents_.contains(event->link)) hub_->drop(event->link);
  auto message = decode<AgentToProf>(event->bytes);
  // Anything unusable counts as a heartbeat, which nobody acts on: returning lets the caller's timers run.
  if (!message || !note(event->link, *message, std::move(event->bytes))) message = Heartbeat{};
  return Said{event->link, std::move(*message)};
}

bool Agents::note(LinkId link, AgentToProf& message, std::string&& bytes) {
  const auto found = agents_.find(link);
  auto* event = std::get_if<AgentEvent>(&message);
  auto* hello = std::get_if<Hello>(event);
  if ((found == agents_.end()) != (hello != nullptr)) return false;
  if (hello != nullptr && !admit_(*hello)) {
    hub_->send(link, encode<ProfToAgent>(StopProfiling{}));
    return false;
  }
  if (hello != nullptr) {
    const bool is_our_launch = hello->launcher_id == (placement_ ? placement_->launch() : "");
    if (is_our_launch) hello->siblings = 1;  // The launcher's other ranks are not below us.
    const bool inherits_rank = is_our_launch && placement_ && hello->rank == placement_->rank;
    if (hello->rank && !inherits_rank) hello->is_worker = false;
    // A Slurm step or a pod that has one task says nothing about that task's workers.
    if (hello->is_worker && placement_ && placement_->size == 1) hello->rank.reset();
    has_siblings_ = has_siblings_ || hello->siblings > 1 || (hello->rank > 0 && !is_our_launch) || !agents_.empty();
    ++admitted_;
    agents_[link] = {*hello, heartbeat_.elapsed()};
    console_.info("Connected to process " + std::to_string(hello->pid) + " (" + hello->program + ")");
    return true;
  }
  Agent& agent = found->second;
  agent.heard_at = heartbeat_.elapsed();
  if (event == nullptr) return true;
  match(
      *event,
      [&](const Arrival& arrival) {
        if (const uint64_t ticket = ticket_of(arrival); ticket != 0) agent.arrivals[ticket] = std::move(bytes);
      },
      [&](const AnyOf<Launched, RankCosts, Finished, AgentExit> auto& milestone) {
        if (agent.milestones.size() < 4) agent.milestones.emplace_back(milestone);
      },
      [](const AnyOf<Hello, CommunicatorJoined, MemoryChange, Yielded, EndJob, Heartbeat, StandbyEvent> auto&) {});
  return true;
}

Agents::Left Agents::remove(ProcessGone gone) {
  const int pid = agents_.at(gone.process).hello.pid;
  hub_->drop(gone.process);
  agents_.erase(gone.process);
  return {gone, pid};
}

void Agents::send(ToAgent&& to) {
  const auto found = agents_.find(to.process);
  if (found == agents_.end()) return;
  Agent& agent = found->second;
  const ProfToAgent message = match(
      to.message,
      [&](const RankAssigned& assigned) -> ProfToAgent {
        agent.hello.rank = assigned.rank;
        agent.hello.is_worker = agent.hello.is_worker && !assigned.is_certain;
        agent.configured = true;
        return AgentConfig{assigned.rank, settings_,           to_nanoseconds(Clock::now()),
                           launcher_pid_, assigned.is_certain, to_nanoseconds(job_began_)};
      },
      [&](Release& release) -> ProfToAgent {
        agent.arrivals.erase(release.ticket);
        return std::move(release);
      },
      [](const AnyOf<YieldRequest, StopProfiling, CostsRequest, TopChoice, StandbyOrder> auto& order) -> ProfToAgent {
        return order;
      });
  hub_->send(to.process, encode<ProfToAgent>(message));
}

void Agents::send(uint64_t process, ResumeState answer) {
  if (agents_.contains(process)) hub_->send(process, encode<ProfToAgent>(std::move(answer)));
}

void Agents::end_capture(const std::string& failure) {
  for (const auto& [link, agent] : agents_) {
    if (agent.configured) hub_->send(link, encode<ProfToAgent>(StandbyOrder(EndCapture{failure})));
  }
}

std::vector<FromAgent> Agents::recap() const {
  std::vector<FromAgent> events;
  events.reserve(agents_.size());
  for (const auto& [link, agent] : agents_) events.push_back({link, agent.hello});
  for (const auto& [link, agent] : agents_) {
    for (const auto& [ticket, bytes] : agent.arrivals)
      events.push_back({link, std::get<AgentEvent>(decode<AgentToProf>(bytes).value())});
    for (const AgentEvent& event : agent.milestones) events.push_back({link, event});
  }
  return events;
}

}  // namespace prof
