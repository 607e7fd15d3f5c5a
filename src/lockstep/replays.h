#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "lockstep/groups.h"

namespace prof {

/// The head's part in kernel replay: which gates begin one, and whether it goes on after each step.
/// All ranks of a replay get the same answer, so that none restores its memory unless all do.
class Replays {
 public:
  /// A rank that a gate is about to release.
  struct Party {
    MemberId id = 0;
    const Arrival* arrival = nullptr;
    bool active = false;  ///< It has something to measure.
    bool collects = false;
  };

  void add(MemberId member, const MemoryExported& exported) { shared_[exported.handle].exporters.insert(member); }
  void add(MemberId member, const MemoryImported& imported) { shared_[imported.handle].importers.insert(member); }

  /// At a gate that opens results. Fills in the plan's replay or obstacle.
  void begin(std::span<const Party> parties, size_t ranks, Release& plan);
  /// At a step. The replay is over unless the plan names it.
  void proceed(std::span<const Party> parties, Release& plan);
  /// Of a replay that is not over.
  const std::vector<MemberId>& members(uint64_t id) const { return replays_.at(id); }
  bool includes(uint64_t id, MemberId member) const;

 private:
  struct Sharers {
    std::set<MemberId> exporters;
    std::set<MemberId> importers;
  };

  /// True if no other process can reach the memory of these, nor they any other's.
  bool hold_all_sharers(std::span<const Party> parties, size_t ranks) const;

  std::map<uint64_t, Sharers> shared_;
  std::map<uint64_t, std::vector<MemberId>> replays_;
  uint64_t last_id_ = 0;
};

}  // namespace prof
