#include "lockstep/gates/groups.h"

#include <algorithm>
#include <set>

namespace prof {
namespace {

constexpr const char* kEveryone = "all";

std::string list_key(std::string prefix, const std::set<int>& numbers) {
  for (const int number : numbers) prefix += "," + std::to_string(number);
  return prefix;
}

Groups::Resolved group_of_sharers(const std::set<MemberId>& members, size_t ranks) {
  // A kernel that only waits on its own memory looks local, and finds its partner under this key.
  if (members.size() == ranks && *members.rbegin() < kFirstHelper) return {.key = kEveryone};
  return {.key = list_key("memory", members), .members = std::vector<MemberId>(members.begin(), members.end())};
}

std::string communicator_key(const Group& group) { return "nccl" + std::to_string(group.communicator); }

}  // namespace

void Groups::add(MemberId member, const CommunicatorJoined& joined) {
  Communicator& communicator = communicators_[joined.communicator];
  communicator.size = joined.size;
  communicator.member_at[joined.comm_rank] = member;
  communicator.comm_rank_of[member] = joined.comm_rank;
}

void Groups::release(MemberId member, uint64_t handle) {
  if (!memory_.release(member, handle)) return;
  std::erase_if(connected_,
                [&](const auto& entry) { return std::ranges::count(std::get<2>(entry.first), handle) > 0; });
}

void Groups::release_all(MemberId member) {
  memory_.release_all(member);
  connected_.erase(connected_.lower_bound({member, "", {}}), connected_.lower_bound({member + 1, "", {}}));
}

bool Groups::knows_owners(const Group& group) const {
  return std::ranges::all_of(group.handles, [&](uint64_t handle) { return memory_.is_settled(handle); });
}

void Groups::give_up_on_owners(const Group& group) {
  for (const uint64_t handle : group.handles) {
    if (!memory_.is_settled(handle)) memory_.give_up_on_owner(handle);
  }
}

std::string Groups::key(MemberId member, const GateArrival& launch, size_t ranks) const {
  const bool is_known = launch.group.kind == Group::Kind::kCommunicator && knows(launch.group.communicator);
  return is_known ? communicator_key(launch.group) : resolve(member, launch, ranks).key;
}

Groups::Resolved Groups::resolve(MemberId member, const GateArrival& launch, size_t ranks) const {
  switch (launch.group.kind) {
    case Group::Kind::kCommunicator:
    case Group::Kind::kPointToPoint:
      return resolve_communicator(member, launch.group);
    case Group::Kind::kPeerMemory:
      return resolve_memory(member, launch, ranks);
    default:
      return {.key = kEveryone};
  }
}

Groups::Resolved Groups::resolve_pair(MemberId member, uint64_t communicator, int comm_rank) const {
  return resolve_communicator(member, {Group::Kind::kPointToPoint, communicator, {comm_rank}});
}

Groups::Resolved Groups::resolve_communicator(MemberId member, const Group& group) const {
  const auto found = communicators_.find(group.communicator);
  if (found == communicators_.end()) return {.key = kEveryone, .exact = false};
  const Communicator& communicator = found->second;

  Resolved resolved{.key = communicator_key(group)};
  std::vector<MemberId> members;
  size_t wanted = static_cast<size_t>(communicator.size);
  size_t known = communicator.member_at.size();
  if (group.kind == Group::Kind::kCommunicator) {
    for (const auto& [comm_rank, holder] : communicator.member_at) members.push_back(holder);
  } else {
    std::set<int> comm_ranks(group.comm_ranks.begin(), group.comm_ranks.end());
    if (const auto own = communicator.comm_rank_of.find(member); own != communicator.comm_rank_of.end())
      comm_ranks.insert(own->second);
    resolved.key = list_key(resolved.key, comm_ranks);
    wanted = comm_ranks.size();
    known = 0;
    for (const int comm_rank : comm_ranks) {
      const auto holder = communicator.member_at.find(comm_rank);
      if (holder == communicator.member_at.end()) continue;
      members.push_back(holder->second);
      ++known;
    }
  }
  if (!std::is_sorted(members.begin(), members.end())) std::sort(members.begin(), members.end());
  members.insert(std::lower_bound(members.begin(), members.end(), member), member);
  members.erase(std::unique(members.begin(), members.end()), members.end());
  // A process that drives several GPUs is several ranks of the communicator, and may launch for them one after another.
  resolved.exact = members.size() == wanted;
  resolved.unannounced = known < wanted;
  resolved.members = std::move(members);
  return resolved;
}

Groups::Resolved Groups::resolve_memory(MemberId member, const GateArrival& launch, size_t ranks) const {
  const Group& group = launch.group;
  if (const auto known = connected_.find({member, launch.kernel, group.handles}); known != connected_.end())
    return *known->second;
  std::set<MemberId> members{member};
  for (const uint64_t handle : group.handles) {
    const auto owner = memory_.owner_of(handle);
    if (!owner) return {.key = kEveryone, .exact = false};
    members.insert(*owner);
  }
  return group_of_sharers(members, ranks);
}

void Groups::connect(const std::map<MemberId, const GateArrival*>& launches, size_t ranks) {
  std::set<MemberId> members;
  for (const auto& [member, launch] : launches) members.insert(member);
  const auto names = [&](MemberId member, MemberId owner) {
    return std::ranges::any_of(launches.at(member)->group.handles,
                               [&](uint64_t handle) { return memory_.owner_of(handle) == owner; });
  };
  const auto group = std::make_shared<Resolved>(group_of_sharers(members, ranks));
  for (const auto& [member, launch] : launches) {
    for (const uint64_t handle : launch->group.handles) {
      // An owner that could write back to this member may do so in a later launch, which would be the true partner.
      const MemberId owner = memory_.owner_of(handle).value_or(member);
      if (members.contains(owner) && !names(owner, member) && memory_.has_mapped(owner, member)) group->guessed = true;
    }
    connected_[{member, launch->kernel, launch->group.handles}] = group;
  }
  group->exact = !group->guessed;
}

}  // namespace prof
