#include "lockstep/job/node_aggregator.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "protocol/codec.h"

namespace prof {
namespace {

using namespace std::chrono_literals;

/// An arrival waits this long for a rank that has to come, or for one that only may.
constexpr Duration kFirmHold = 100ms;
constexpr Duration kSoftHold = 10ms;
/// A message that all ranks send once, at about the same time, waits this long for the others.
constexpr Duration kBriefHold = 2ms;
/// An arrival looks this far for its like, as ranks that run the same program seldom differ by more arrivals.
constexpr size_t kBatchesTried = 8;

uint64_t kind_of(const GateArrival& arrival) { return stable_hash(arrival.kernel) ^ arrival.group.communicator; }

/// Says whether the message may leave ahead of an arrival that came before it.
bool may_overtake(const ProfToHead& message) {
  return peek<Heartbeat>(message) != nullptr || std::holds_alternative<KeepAlive>(message) ||
         std::holds_alternative<UploadPending>(message) || std::holds_alternative<UploadChunk>(message);
}

}  // namespace

void NodeAggregator::add(uint64_t link, std::string bytes, const ProfToHead* message, Instant now) {
  if (bytes.empty()) return;
  size_bytes_ += bytes.size();
  if (Bundle::Part part{link, std::move(bytes)}; message == nullptr || !combine(part, *message)) {
    if (message == nullptr || !may_overtake(*message)) bundle_batches();
    bundle_.parts.push_back(std::move(part));
  }
  const Duration hold = message != nullptr ? note(link, *message, now) : 0s;
  send_by(is_full() ? now : now + hold);
}

bool NodeAggregator::combine(Bundle::Part& part, const ProfToHead& message) {
  const auto peer = peer_of_link_.find(part.link);
  if (peer == peer_of_link_.end()) return false;
  if (const auto* arrival = peek<Arrival>(message)) {
    merge({peer->second, std::get<FromAgent>(message).process}, *arrival, std::move(part));
    return true;
  }
  if (!std::holds_alternative<KeepAlive>(message)) return false;
  heartbeat_.peers.push_back(peer->second);
  return true;
}

void NodeAggregator::merge(AgentAddress from, const Arrival& arrival, Bundle::Part part) {
  // An arrival that names no device keeps the agent's last one, so that the callers need not be sent again.
  NodeArrival::Caller& caller = latest_.try_emplace(from, NodeArrival::Caller{from.peer, from.process}).first->second;
  if (const auto place = place_of(arrival)) caller = {from.peer, from.process, place->device, place->context};

  size_t& index = next_batch_[from];
  const size_t end = std::min(batches_.size(), index + kBatchesTried);
  while (index < end && !is_alike(batches_[index].common, arrival)) ++index;
  if (index == end) {
    index = batches_.size();
    batches_.push_back({.common = arrival, .first = std::move(part)});
  }
  Batch& batch = batches_[index++];
  match(batch.common, [&]<class Kind>(Kind& common) {
    if constexpr (requires { common.device; }) common.device.clear();
    if constexpr (requires { common.lead_ns; })
      common.lead_ns = std::max(common.lead_ns, std::get<Kind>(arrival).lead_ns);
  });
  batch.callers[from] = {ticket_of(arrival), caller};
}

void NodeAggregator::bundle_batches() {
  for (Batch& batch : batches_) {
    if (batch.callers.size() == 1) {
      bundle_.parts.push_back(std::move(batch.first));
      continue;
    }
    NodeArrival merged{std::move(batch.common)};
    for (auto& [address, each] : batch.callers) {
      merged.tickets.push_back(each.first);
      merged.callers.push_back(std::move(each.second));
    }
    if (merged.callers == told_) {
      merged.callers.clear();
    } else {
      told_ = merged.callers;
    }
    bundle_.parts.push_back({Bundle::kWholeNode, encode<ProfToHead>(std::move(merged))});
  }
  batches_.clear();
  next_batch_.clear();
}

void NodeAggregator::close(uint64_t link, Instant now) {
  if (const auto peer = peer_of_link_.extract(link)) link_of_peer_.erase(peer.mapped());
  bundle_batches();
  std::erase_if(agents_, [&](const auto& agent) { return agent.first.peer == static_cast<int>(link); });
  bundle_.parts.push_back({link, ""});
  send_by(now);
}

Duration NodeAggregator::note(uint64_t link, const ProfToHead& message, Instant now) {
  const auto address = [&](uint64_t process) { return AgentAddress{static_cast<int>(link), process}; };
  return match(
      message, [&](const FromAgent& from) { return note(address(from.process), from.message, now); },
      [&](const ProcessGone& gone) {
        agents_.erase(address(gone.process));
        return kBriefHold;
      },
      [](const AnyOf<KeepAlive, ClockQuery> auto&) { return kFirmHold; },
      [](const UploadPending&) { return kSoftHold; }, [](const UploadChunk&) { return Duration::zero(); },
      [](const AnyOf<PeerHello, Notice, NodeArrival, NodeHeartbeat> auto&) { return kBriefHold; });
}

Duration NodeAggregator::note(AgentAddress from, const AgentEvent& event, Instant now) {
  Duration hold = kBriefHold;
  match(
      event, [&](const Arrival& arrival) { hold = arrive(from, arrival, now); },
      [&](const Hello&) {
        agents_.try_emplace(from);
        // Under application replay the agent finds a new head, which knows no callers.
        latest_.clear();
        told_.clear();
      },
      [&](const CommunicatorJoined& joined) {
        if (agents_.contains(from)) agents_.at(from).comm_ranks[joined.communicator] = joined.comm_rank;
      },
      [&](const AgentExit&) { agents_.erase(from); }, [&](const Heartbeat&) { hold = kFirmHold; },
      [&](const Yielded&) { hold = 0s; },
      [](const AnyOf<MemoryChange, Launched, RankCosts, Finished, EndJob, StandbyEvent> auto&) {});
  return hold;
}

Duration NodeAggregator::arrive(AgentAddress from, const Arrival& arrival, Instant now) {
  const auto self = agents_.find(from);
  const uint64_t ticket = ticket_of(arrival);
  if (ticket == 0) return kBriefHold;
  if (self == agents_.end()) return 0s;
  self->second.tickets.insert(ticket);
  // An agent that has a question open, here or at another gate, says no more until the head has answered.
  const auto hold_if_any = [&](auto is_coming, Duration hold) {
    const auto test = [&](const auto& each) { return each.second.tickets.empty() && is_coming(each.second); };
    return std::ranges::any_of(agents_, test) ? hold : Duration::zero();
  };
  return match(
      arrival,
      [&](const GateArrival& at_gate) {
        self->second.misses.erase(kind_of(at_gate));
        const Duration hold = hold_if_any([&](const Agent& agent) { return is_awaited(agent, at_gate); },
                                          at_gate.firm ? kFirmHold : kSoftHold);
        if (hold > 0s) held_.push_back({at_gate, now + hold});
        return hold;
      },
      [](const LaunchCount&) { return kBriefHold; },
      [&](const ReplayStep& step) {
        return hold_if_any([&](const Agent& agent) { return agent.plan.replay == step.replay; }, kFirmHold);
      },
      [&](const BarrierArrival& at) {
        const auto is_sent_there = [&](const Agent& agent) {
          return agent.plan.start_barrier == at.barrier || agent.plan.exit_barrier == at.barrier;
        };
        return hold_if_any(is_sent_there, kFirmHold);
      });
}

bool NodeAggregator::is_awaited(const Agent& agent, const GateArrival& arrival) {
  const Group& group = arrival.group;
  if (group.kind == Group::Kind::kAlone || agent.misses.contains(kind_of(arrival))) return false;
  if (group.communicator == 0) return true;
  const auto comm_rank = agent.comm_ranks.find(group.communicator);
  return comm_rank != agent.comm_ranks.end() &&
         (group.kind != Group::Kind::kPointToPoint || std::ranges::count(group.comm_ranks, comm_rank->second) > 0);
}

std::vector<std::pair<uint64_t, JobUpdate>> NodeAggregator::share_out(const NodeRelease& common) const {
  std::vector<std::pair<uint64_t, JobUpdate>> shares;
  shares.reserve(common.recipients.size());
  for (const auto& [peer, process, ticket, collect] : common.recipients) {
    const auto link = link_of_peer_.find(peer);
    if (link == link_of_peer_.end()) continue;
    Release own = common.release;
    own.ticket = ticket;
    own.collect = collect;
    shares.emplace_back(link->second, ToAgent{process, std::move(own)});
  }
  return shares;
}

void NodeAggregator::on_downstream(uint64_t link, const JobUpdate& update) {
  if (const auto* start = std::get_if<JobStart>(&update)) {
    peer_of_link_[link] = start->peer;
    link_of_peer_[start->peer] = link;
  }
  const auto* to = std::get_if<ToAgent>(&update);
  const auto agent = to != nullptr ? agents_.find({static_cast<int>(link), to->process}) : agents_.end();
  if (agent == agents_.end()) return;
  if (std::holds_alternative<StopProfiling>(to->message)) {
    agents_.erase(agent);
  } else if (const auto* release = std::get_if<Release>(&to->message)) {
    agent->second.tickets.erase(release->ticket);
    Release& plan = agent->second.plan;
    if (release->release_id != 0) plan = *release;
    if (release->replay != 0) plan.replay = release->replay;
  }
}

Bundle NodeAggregator::take(Instant now) {
  for (const Held& held : held_) {
    for (auto& [address, agent] : agents_) {
      if (now < held.until || !agent.tickets.empty() || !is_awaited(agent, held.arrival)) continue;
      if (agent.misses.size() >= limits::kOpenResults) agent.misses.clear();
      agent.misses.insert(kind_of(held.arrival));
    }
  }
  held_.clear();
  bundle_batches();
  if (!heartbeat_.peers.empty())
    bundle_.parts.push_back({Bundle::kWholeNode, encode<ProfToHead>(std::exchange(heartbeat_, {}))});
  size_bytes_ = 0;
  due_.reset();
  return std::exchange(bundle_, {});
}

}  // namespace prof
