#include "lockstep/gates/replays.h"

#include <algorithm>

#include "base/text.h"

namespace prof {
namespace {

using Participant = Replays::Participant;
using Kind = ReplayCapability::Kind;

/// The first that some participant names, with the ranks that name it unless all do.
std::string obstacle_among(std::span<const Participant> participants) {
  std::string obstacle;
  std::vector<int> ranks;
  for (const Participant& participant : participants) {
    if (obstacle.empty()) obstacle = participant.arrival->capability.obstacle;
    if (!obstacle.empty() && obstacle == participant.arrival->capability.obstacle) ranks.push_back(participant.id);
  }
  return ranks.empty() || ranks.size() == participants.size() ? obstacle : "on " + rank_list(ranks) + ", " + obstacle;
}

bool any_is(std::span<const Participant> participants, Kind kind) {
  return std::any_of(participants.begin(), participants.end(),
                     [&](const Participant& p) { return p.arrival->capability.kind == kind; });
}

/// True if no other process can reach the memory of these, nor they any other's.
bool hold_all_sharers(std::span<const Participant> participants, size_t ranks, const SharedMemory& memory) {
  std::set<MemberId> held;
  for (const Participant& participant : participants) held.insert(participant.id);
  const bool everyone = ranks > 1 && held.size() == ranks;
  const auto is_held = [&](MemberId id) { return held.contains(id); };
  bool found = false;
  for (const auto& [handle, sharers] : memory.by_handle()) {
    std::set<MemberId> all = sharers.exporters;
    all.insert(sharers.importers.begin(), sharers.importers.end());
    if (std::none_of(all.begin(), all.end(), is_held)) continue;
    if (sharers.exporters.empty() || !std::all_of(all.begin(), all.end(), is_held)) return false;
    // Who else has such memory is not known.
    if ((handle == Group::kUnknownOwner || sharers.importers.empty()) && !everyone) return false;
    found = true;
  }
  return found;
}

}  // namespace

void Replays::begin(std::span<const Participant> participants, size_t ranks, const SharedMemory& memory, Release& plan) {
  const auto needs_more = [](const Participant& p) { return p.active && !(p.collects && p.arrival->capability.one_pass); };
  if (std::none_of(participants.begin(), participants.end(), needs_more)) return;

  std::vector<Participant> members(participants.begin(), participants.end());
  std::erase_if(members, [](const Participant& participant) { return !participant.active; });
  const bool must = any_is(members, Kind::kTogether);
  const bool together = (must || any_is(members, Kind::kEither)) && hold_all_sharers(participants, ranks, memory);
  if (together) members.assign(participants.begin(), participants.end());

  if (any_is(members, Kind::kNever)) {
    plan.obstacle = obstacle_among(members);
  } else if (must && !together) {
    plan.obstacle = "it may reach memory that is shared with a process which was not held at the same gate";
  } else {
    plan.replay = ++last_id_;
    plan.together = together;
    for (const Participant& participant : members) replays_[last_id_].push_back(participant.id);
    std::sort(replays_[last_id_].begin(), replays_[last_id_].end());
  }
}

void Replays::proceed(uint64_t id, std::span<const Participant> participants, Release& plan) {
  const auto any = [&](bool Participant::*flag) {
    return std::any_of(participants.begin(), participants.end(), [&](const Participant& participant) { return participant.*flag; });
  };
  plan.obstacle = obstacle_among(participants);
  if (plan.obstacle.empty() && !plan.complete) plan.obstacle = "a rank of the group dropped out of the replay";
  if (plan.obstacle.empty() && any(&Participant::active) && !any(&Participant::collects)) {
    plan.obstacle = "another process kept the GPU's counters";
  }
  if (plan.obstacle.empty() && any(&Participant::active)) {
    plan.replay = id;
  } else {
    replays_.erase(id);
  }
}

bool Replays::includes(uint64_t id, MemberId member) const {
  const auto found = replays_.find(id);
  return found != replays_.end() && std::binary_search(found->second.begin(), found->second.end(), member);
}

}  // namespace prof
