#include "lockstep/gates/replays.h"

#include <algorithm>

#include "base/text.h"

namespace prof {
namespace {

using Party = Replays::Party;
using Kind = ReplayCapability::Kind;

/// The first that some party names, with the ranks that name it unless all do.
std::string obstacle_among(std::span<const Party> parties) {
  std::string obstacle;
  std::vector<int> ranks;
  for (const Party& party : parties) {
    if (obstacle.empty()) obstacle = party.arrival->capability.obstacle;
    if (!obstacle.empty() && obstacle == party.arrival->capability.obstacle) ranks.push_back(party.id);
  }
  return ranks.empty() || ranks.size() == parties.size() ? obstacle : "on " + rank_list(ranks) + ", " + obstacle;
}

bool any_is(std::span<const Party> parties, Kind kind) {
  return std::any_of(parties.begin(), parties.end(),
                     [&](const Party& p) { return p.arrival->capability.kind == kind; });
}

/// True if no other process can reach the memory of these, nor they any other's.
bool hold_all_sharers(std::span<const Party> parties, size_t ranks, const SharedMemory& memory) {
  std::set<MemberId> held;
  for (const Party& party : parties) held.insert(party.id);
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

void Replays::begin(std::span<const Party> parties, size_t ranks, const SharedMemory& memory, Release& plan) {
  const auto needs_more = [](const Party& p) { return p.active && !(p.collects && p.arrival->capability.one_pass); };
  if (std::none_of(parties.begin(), parties.end(), needs_more)) return;

  std::vector<Party> members(parties.begin(), parties.end());
  std::erase_if(members, [](const Party& party) { return !party.active; });
  const bool must = any_is(members, Kind::kTogether);
  const bool together = (must || any_is(members, Kind::kEither)) && hold_all_sharers(parties, ranks, memory);
  if (together) members.assign(parties.begin(), parties.end());

  if (any_is(members, Kind::kNever)) {
    plan.obstacle = obstacle_among(members);
  } else if (must && !together) {
    plan.obstacle = "it may reach memory that is shared with a process which was not held at the same gate";
  } else {
    plan.replay = ++last_id_;
    plan.together = together;
    for (const Party& party : members) replays_[last_id_].push_back(party.id);
    std::sort(replays_[last_id_].begin(), replays_[last_id_].end());
  }
}

void Replays::proceed(uint64_t id, std::span<const Party> parties, Release& plan) {
  const auto any = [&](bool Party::*flag) {
    return std::any_of(parties.begin(), parties.end(), [&](const Party& party) { return party.*flag; });
  };
  plan.obstacle = obstacle_among(parties);
  if (plan.obstacle.empty() && !plan.complete) plan.obstacle = "a rank of the group dropped out of the replay";
  if (plan.obstacle.empty() && any(&Party::active) && !any(&Party::collects)) {
    plan.obstacle = "another process kept the GPU's counters";
  }
  if (plan.obstacle.empty() && any(&Party::active)) {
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
