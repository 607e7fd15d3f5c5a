#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "lockstep/gates/shared_memory.h"
#include "protocol/gate.h"

namespace prof {

/// Turns an agent's description of a launch's group into ranks.
class Groups {
 public:
  struct Resolved {
    std::string key;                               ///< Equal for all members of the group.
    std::optional<std::vector<MemberId>> members;  ///< Nothing: every rank. Filled only by `resolve`.
    bool exact = true;                             ///< False if the kernel may wait for others than these.
    bool unannounced = false;                      ///< Some of the communicator's ranks are not known.
    bool guessed = false;  ///< The members were seen to wait for each other, but may not be at matching launches.
  };

  void add(MemberId member, const CommunicatorJoined& joined);
  SharedMemory& memory() { return memory_; }
  void release(MemberId member, uint64_t handle);
  /// The member's process has gone.
  void release_all(MemberId member);

  bool knows(uint64_t communicator) const { return communicators_.contains(communicator); }
  /// False while word of who owns the group's memory may still be on its way.
  bool knows_owners(const Group& group) const;
  /// Such word will not come: the owner runs without `prof`.
  void give_up_on_owners(const Group& group);

  /// The `key` alone, which for a communicator costs nothing per member.
  std::string key(MemberId member, const GateArrival& launch, size_t ranks) const;
  Resolved resolve(MemberId member, const GateArrival& launch, size_t ranks) const;
  /// Of sends and receives on a communicator that is known: the member, and the peer with that rank in it.
  Resolved resolve_pair(MemberId member, uint64_t communicator, int comm_rank) const;

  /// From now on these peer-memory launches, one of each member, have all those members for their group. A kernel in a
  /// ring names only the rank that it writes to, and not the one that it waits for.
  void connect(const std::map<MemberId, const GateArrival*>& launches, size_t ranks);

 private:
  struct Communicator {
    int size = 0;
    std::map<int, MemberId> member_at;
    std::map<MemberId, int> comm_rank_of;
  };

  Resolved resolve_communicator(MemberId member, const Group& group) const;
  Resolved resolve_memory(MemberId member, const GateArrival& launch, size_t ranks) const;

  std::unordered_map<uint64_t, Communicator> communicators_;
  SharedMemory memory_;
  /// By member, kernel and the memory that the launch points into.
  std::map<std::tuple<MemberId, std::string, std::vector<uint64_t>>, std::shared_ptr<const Resolved>> connected_;
};

}  // namespace prof
