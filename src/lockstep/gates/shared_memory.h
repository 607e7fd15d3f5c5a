#pragma once

#include <cstdint>
#include <map>
#include <set>

#include "protocol/gate.h"

namespace prof {

/// A process known to the head. A rank's id is its rank number; other CUDA processes have ids from kFirstHelper.
using MemberId = int;
inline constexpr MemberId kFirstHelper = 1 << 30;

/// Which processes share which device memory, by its handle. A handle is forgotten once all of them have released it.
class SharedMemory {
 public:
  struct Sharers {
    std::set<MemberId> exporters;
    std::set<MemberId> importers;
    std::set<MemberId> holders;  ///< Those of either kind that still have it.
    bool is_ownerless = false;   ///< No word of an exporter will come: it runs without `prof`.
  };

  void add(MemberId member, const MemoryExported& exported) { hold(member, exported.handle).exporters.insert(member); }
  void add(MemberId member, const MemoryImported& imported) { hold(member, imported.handle).importers.insert(member); }
  /// True if that was the handle's last holder.
  bool release(MemberId member, uint64_t handle);
  /// The member's process has gone.
  void release_all(MemberId member);
  void give_up_on_owner(uint64_t handle) { by_handle_[handle].is_ownerless = true; }

  /// The rank that exported it, if that is known.
  std::optional<MemberId> owner_of(uint64_t handle) const;
  /// False while word of its owner may still be on its way.
  bool is_settled(uint64_t handle) const;
  bool has_mapped(MemberId importer, MemberId owner) const;
  const std::map<uint64_t, Sharers>& by_handle() const { return by_handle_; }

 private:
  Sharers& hold(MemberId member, uint64_t handle);

  std::map<uint64_t, Sharers> by_handle_;
  std::map<MemberId, std::set<uint64_t>> held_by_;
};

}  // namespace prof
