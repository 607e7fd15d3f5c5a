#include "lockstep/gates/shared_memory.h"

#include <algorithm>

namespace prof {

SharedMemory::Sharers& SharedMemory::hold(MemberId member, uint64_t handle) {
  held_by_[member].insert(handle);
  Sharers& sharers = by_handle_[handle];
  sharers.holders.insert(member);
  return sharers;
}

bool SharedMemory::release(MemberId member, uint64_t handle) {
  if (held_by_[member].erase(handle) == 0) return false;
  auto& holders = by_handle_.at(handle).holders;
  holders.erase(member);
  return holders.empty() && by_handle_.erase(handle) > 0;
}

void SharedMemory::release_all(MemberId member) {
  for (const uint64_t handle : std::set(held_by_[member])) release(member, handle);
  held_by_.erase(member);
}

std::optional<MemberId> SharedMemory::owner_of(uint64_t handle) const {
  const auto found = by_handle_.find(handle);
  if (handle == Group::kUnknownOwner || found == by_handle_.end() || found->second.exporters.empty())
    return std::nullopt;
  const MemberId owner = *found->second.exporters.begin();
  return owner < kFirstHelper ? std::optional(owner) : std::nullopt;
}

bool SharedMemory::is_settled(uint64_t handle) const {
  return handle == Group::kUnknownOwner || owner_of(handle) ||
         (by_handle_.contains(handle) && by_handle_.at(handle).is_ownerless);
}

bool SharedMemory::has_mapped(MemberId importer, MemberId owner) const {
  const auto handles = held_by_.find(importer);
  return handles != held_by_.end() &&
         std::ranges::any_of(handles->second, [&](uint64_t handle) { return owner_of(handle) == owner; });
}

}  // namespace prof
