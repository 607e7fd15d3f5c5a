#pragma once

#include <map>
#include <span>
#include <vector>

#include "lockstep/gates/shared_memory.h"

namespace prof {

/// Plays the head's part in kernel replay: it decides which gates begin one, and whether it goes on after each step.
/// All ranks of a replay get the same answer, so that none restores its memory unless all do.
class Replays {
 public:
  /// Describes a rank that a gate is about to release.
  struct Participant {
    MemberId id = 0;
    const GateArrival* arrival = nullptr;
    bool active = false;  ///< The rank has something to measure.
    bool collects = false;
  };

  /// Decides whether a gate that opens results begins a replay, and fills in the plan's replay or obstacle.
  void begin(std::span<const Participant> participants, size_t ranks, const SharedMemory& memory, Release& plan);
  /// Decides whether the replay goes on after a step. It is over unless the plan names it.
  void proceed(uint64_t id, std::span<const Participant> participants, Release& plan);
  /// The replay must not be over.
  const std::vector<MemberId>& members(uint64_t id) const { return replays_.at(id); }
  bool includes(uint64_t id, MemberId member) const;

 private:
  std::map<uint64_t, std::vector<MemberId>> replays_;
  uint64_t last_id_ = 0;
};

}  // namespace prof
