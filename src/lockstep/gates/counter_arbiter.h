#pragma once

#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/clock.h"
#include "lockstep/gates/groups.h"

namespace prof {

/// Who may use each GPU's counters. One context holds them at a time, and keeps them until it is asked to yield:
/// a change of hands costs a fifth of a second.
class CounterArbiter {
 public:
  /// A GPU, by its `number`.
  using Device = size_t;

  struct ContextId {
    MemberId member = 0;
    uint32_t context = 0;

    auto operator<=>(const ContextId&) const = default;
  };

  struct Decision {
    std::optional<ContextId> collector;
    std::optional<ContextId> ask_to_yield;
  };

  Device number(const std::string& uuid);
  const std::optional<ContextId>& holder(Device device) const { return devices_[device].holder; }
  void note_use(Device device, MemberId member);
  /// Whether several processes run on it, which the driver then time-slices.
  bool is_shared(Device device) const { return devices_[device].users.size() > 1; }

  /// Picks among `wanting`, which is not empty.
  Decision assign(Device device, const std::vector<ContextId>& wanting, Instant now);
  void yielded(Device device, ContextId contender, Instant now);
  void leave(MemberId member);

 private:
  struct Counters {
    std::optional<ContextId> holder;
    /// Who the holder was asked to yield to. Without this, a busy holder would take the counters straight back.
    std::optional<ContextId> next;
    Instant next_until;
    std::vector<MemberId> users;
  };

  std::unordered_map<std::string, Device> numbers_;
  std::vector<Counters> devices_;
  std::unordered_map<MemberId, std::set<Device>> used_;
};

}  // namespace prof
