#pragma once

#include <map>
#include <set>

#include "lockstep/gates/pending_ranks.h"
#include "protocol/gate.h"

namespace prof {

/// Records which processes share which device memory. A handle is forgotten once all of them have released it.
class SharedMemory {
 public:
  struct Sharers {
    std::set<MemberId> exporters;
    std::set<MemberId> importers;
    std::set<MemberId> holders;  ///< These exporters and importers have not released it.
    bool is_ownerless = false;   ///< No exporter will report it, as that process runs without `prof`.
  };

  void add(MemberId member, const MemoryExported& exported) { hold(member, exported.handle).exporters.insert(member); }
  void add(MemberId member, const MemoryImported& imported) { hold(member, imported.handle).importers.insert(member); }
  /// Returns true if the member was the handle's last holder.
  bool release(MemberId member, uint64_t handle);
  void release_all(MemberId member);
  void give_up_on_owner(uint64_t handle) { by_handle_[handle].is_ownerless = true; }

  /// Returns the rank that exported the memory, if that is known.
  std::optional<MemberId> owner_of(uint64_t handle) const;
  /// Returns false while the owner's MemoryExported may still be on its way.
  bool is_settled(uint64_t handle) const;
  bool has_mapped(MemberId importer, MemberId owner) const;
  const std::map<uint64_t, Sharers>& by_handle() const { return by_handle_; }

 private:
  Sharers& hold(MemberId member, uint64_t handle);

  std::map<uint64_t, Sharers> by_handle_;
  std::map<MemberId, std::set<uint64_t>> held_by_;
};

}  // namespace prof
