#include "lockstep/gates/replays.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"

namespace prof {
namespace {

using Participant = Replays::Participant;
using Kind = ReplayCapability::Kind;

/// Returns the first obstacle that a participant names, with the ranks that name it unless all do.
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
  return std::ranges::any_of(participants, [&](const Participant& p) { return p.arrival->capability.kind == kind; });
}

/// Says whether the participants share memory with each other, and with no other process.
bool hold_all_sharers(std::span<const Participant> participants, size_t ranks, const SharedMemory& memory) {
  std::set<MemberId> held;
  for (const Participant& participant : participants) held.insert(participant.id);
  const bool everyone = ranks > 1 && held.size() == ranks;
  const auto is_held = [&](MemberId id) { return held.contains(id); };
  bool found = false;
  for (const auto& [handle, sharers] : memory.by_handle()) {
    std::set<MemberId> all = sharers.exporters;
    all.insert(sharers.importers.begin(), sharers.importers.end());
    if (std::ranges::none_of(all, is_held)) continue;
    if (sharers.exporters.empty() || !std::ranges::all_of(all, is_held)) return false;
    // Any rank could have such memory, so all have to be held.
    if ((handle == Group::kUnknownOwner || sharers.importers.empty()) && !everyone) return false;
    found = true;
  }
  return found;
}

}  // namespace

void Replays::begin(std::span<const Participant> participants, size_t ranks, const SharedMemory& memory,
                    Release& plan) {
  const auto needs_more = [](const Participant& p) {
    return p.active && !(p.collects && p.arrival->capability.one_pass);
  };
  if (std::ranges::none_of(participants, needs_more)) return;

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
    std::ranges::sort(replays_[last_id_]);
    PROF_DEBUG("Replay {} of \"{}\" begins on {}, {}", plan.replay, members.front().arrival->kernel,
               rank_list(replays_[last_id_]),
               together ? "which restore shared memory together" : "each with its own memory");
  }
}

void Replays::proceed(uint64_t id, std::span<const Participant> participants, Release& plan) {
  const auto any = [&](bool Participant::*flag) { return std::ranges::any_of(participants, flag); };
  plan.obstacle = obstacle_among(participants);
  if (plan.obstacle.empty() && !plan.complete) plan.obstacle = "a rank of the group dropped out of the replay";
  if (plan.obstacle.empty() && any(&Participant::active) && !any(&Participant::collects)) {
    plan.obstacle = "another process kept the GPU's counters";
  }
  if (plan.obstacle.empty() && any(&Participant::active)) {
    plan.replay = id;
  } else {
    PROF_DEBUG("Replay {} ends: {}", id, plan.obstacle.empty() ? "every rank has all its passes" : plan.obstacle);
    replays_.erase(id);
  }
}

bool Replays::includes(uint64_t id, MemberId member) const {
  const auto found = replays_.find(id);
  return found != replays_.end() && std::binary_search(found->second.begin(), found->second.end(), member);
}

}  // namespace prof
