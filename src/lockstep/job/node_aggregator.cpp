#include "lockstep/job/node_aggregator.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "protocol/codec.h"

namespace prof {
namespace {

using namespace std::chrono_literals;

/// For a rank that has to come, and for one that may.
constexpr Duration kFirmHold = 100ms;
constexpr Duration kSoftHold = 10ms;
/// For what all ranks say at about the same time, once.
constexpr Duration kBriefHold = 2ms;

uint64_t kind_of(const Arrival& arrival) { return stable_hash(arrival.kernel) ^ arrival.group.communicator; }

bool is_gate(const Arrival& arrival) { return arrival.barrier == 0 && arrival.replay == 0; }

/// Whether an arrival that was made before it may leave after it.
bool may_overtake(const Message& message) {
  return std::holds_alternative<Heartbeat>(message) || std::holds_alternative<UploadPending>(message) ||
         std::holds_alternative<UploadChunk>(message);
}

}  // namespace

void NodeAggregator::add(uint64_t link, std::string bytes, const std::optional<Envelope>& envelope, Instant now) {
  if (bytes.empty()) return;
  size_bytes_ += bytes.size();
  if (Bundle::Part part{link, std::move(bytes)}; !envelope || !combine(part, *envelope)) {
    if (!envelope || !may_overtake(envelope->message)) merger_.drain(bundle_);
    bundle_.parts.push_back(std::move(part));
  }
  const Duration patience =
      envelope ? patience_for({static_cast<int>(link), envelope->process}, envelope->message, now) : 0s;
  send_by(is_full() ? now : now + patience);
}

bool NodeAggregator::combine(Bundle::Part& part, const Envelope& envelope) {
  const auto peer = peer_of_link_.find(part.link);
  if (peer == peer_of_link_.end()) return false;
  if (const auto* arrival = std::get_if<Arrival>(&envelope.message)) {
    merger_.add({peer->second, envelope.process}, *arrival, std::move(part));
    return true;
  }
  if (envelope.process != 0 || !std::holds_alternative<Heartbeat>(envelope.message)) return false;
  heartbeat_.peers.push_back(peer->second);
  return true;
}

void NodeAggregator::close(uint64_t link, Instant now) {
  if (const auto peer = peer_of_link_.extract(link)) link_of_peer_.erase(peer.mapped());
  merger_.drain(bundle_);
  std::erase_if(agents_, [&](const auto& agent) { return agent.first.peer == static_cast<int>(link); });
  bundle_.parts.push_back({link, ""});
  send_by(now);
}

Duration NodeAggregator::patience_for(AgentAddress from, const Message& message, Instant now) {
  if (const auto* arrival = std::get_if<Arrival>(&message)) return arrive(from, *arrival, now);
  if (std::holds_alternative<Heartbeat>(message) || std::holds_alternative<ClockQuery>(message)) return kFirmHold;
  if (std::holds_alternative<UploadPending>(message)) return kSoftHold;
  if (std::holds_alternative<Yielded>(message) || std::holds_alternative<UploadChunk>(message)) return 0s;
  if (std::holds_alternative<Hello>(message)) {
    agents_.try_emplace(from);
    merger_.forget();
  }
  if (std::holds_alternative<AgentExit>(message) || std::holds_alternative<ProcessGone>(message)) agents_.erase(from);
  if (const auto* joined = std::get_if<CommunicatorJoined>(&message); joined != nullptr && agents_.contains(from))
    agents_.at(from).comm_ranks[joined->communicator] = joined->comm_rank;
  return kBriefHold;
}

Duration NodeAggregator::arrive(AgentAddress from, const Arrival& arrival, Instant now) {
  const auto self = agents_.find(from);
  if (arrival.ticket == 0) return kBriefHold;
  if (self == agents_.end()) return 0s;
  self->second.tickets.insert(arrival.ticket);
  self->second.misses.erase(kind_of(arrival));
  if (std::none_of(agents_.begin(), agents_.end(), [&](const auto& each) { return is_awaited(each.second, arrival); }))
    return 0s;
  const Duration hold = arrival.firm || !is_gate(arrival) ? kFirmHold : kSoftHold;
  if (is_gate(arrival)) held_.push_back({arrival, now + hold});
  return hold;
}

bool NodeAggregator::is_awaited(const Agent& agent, const Arrival& arrival) {
  if (!agent.tickets.empty()) return false;  // Here or at another gate, it says no more until the head has answered.
  if (arrival.barrier != 0) return agent.plan.barrier == arrival.barrier || agent.plan.exit_barrier == arrival.barrier;
  if (arrival.replay != 0) return agent.plan.replay == arrival.replay;
  const Group& group = arrival.group;
  if (group.kind == Group::Kind::kAlone || agent.misses.contains(kind_of(arrival))) return false;
  if (group.communicator == 0) return true;
  const auto comm_rank = agent.comm_ranks.find(group.communicator);
  return comm_rank != agent.comm_ranks.end() &&
         (group.kind != Group::Kind::kPointToPoint ||
          std::count(group.comm_ranks.begin(), group.comm_ranks.end(), comm_rank->second) > 0);
}

std::vector<std::pair<uint64_t, Envelope>> NodeAggregator::share_out(const NodeRelease& common) const {
  std::vector<std::pair<uint64_t, Envelope>> shares;
  shares.reserve(common.recipients.size());
  for (const auto& [peer, process, ticket, collect] : common.recipients) {
    const auto link = link_of_peer_.find(peer);
    if (link == link_of_peer_.end()) continue;
    Release own = common.release;
    own.ticket = ticket;
    own.collect = collect;
    shares.emplace_back(link->second, Envelope{process, std::move(own)});
  }
  return shares;
}

void NodeAggregator::on_downstream(uint64_t link, const Envelope& envelope) {
  if (const auto* start = std::get_if<JobStart>(&envelope.message)) {
    peer_of_link_[link] = start->peer;
    link_of_peer_[start->peer] = link;
  }
  const auto agent = agents_.find({static_cast<int>(link), envelope.process});
  if (agent == agents_.end()) return;
  if (std::holds_alternative<StopProfiling>(envelope.message)) {
    agents_.erase(agent);
  } else if (const auto* release = std::get_if<Release>(&envelope.message)) {
    agent->second.tickets.erase(release->ticket);
    Release& plan = agent->second.plan;
    if (release->release_id != 0) plan = *release;
    if (release->replay != 0) plan.replay = release->replay;
  }
}

Bundle NodeAggregator::take(Instant now) {
  for (const Held& held : held_) {
    for (auto& [address, agent] : agents_) {
      if (now < held.until || !is_awaited(agent, held.arrival)) continue;
      if (agent.misses.size() >= limits::kOpenResults) agent.misses.clear();
      agent.misses.insert(kind_of(held.arrival));
    }
  }
  held_.clear();
  merger_.drain(bundle_);
  if (!heartbeat_.peers.empty())
    bundle_.parts.push_back({Bundle::kWholeNode, encode({.message = std::exchange(heartbeat_, {})})});
  size_bytes_ = 0;
  due_.reset();
  return std::exchange(bundle_, {});
}

}  // namespace prof
