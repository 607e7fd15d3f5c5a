#pragma once

#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "base/clock.h"
#include "lockstep/gates/pending_ranks.h"

namespace prof {

/// Decides who may use each GPU's counters. One context holds them at a time, and keeps them until it is asked to
/// yield, as a handover costs a fifth of a second.
class CounterArbiter {
 public:
  using Device = size_t;  ///< `number` gives one for each GPU.

  struct ContextId {
    MemberId member = 0;
    uint32_t context = 0;

    auto operator<=>(const ContextId&) const = default;
  };

  struct Assignment {
    std::optional<ContextId> collector;
    std::optional<ContextId> ask_to_yield;
  };

  Device number(const std::string& uuid);
  const std::optional<ContextId>& holder(Device device) const { return devices_[device].holder; }
  void note_use(Device device, MemberId member);
  /// Says whether several processes run on the GPU, which the driver then time-slices.
  bool is_shared(Device device) const { return devices_[device].users.size() > 1; }

  /// Picks a collector among `wanting`, which is not empty. There is none while another context has the counters.
  Assignment assign(Device device, const std::vector<ContextId>& wanting, Instant now);
  void yielded(Device device, ContextId contender, Instant now);
  void leave(MemberId member);

 private:
  struct Counters {
    std::optional<ContextId> holder;
    /// The counters are reserved for this context, or a busy holder would yield them and take them straight back.
    std::optional<ContextId> next;
    Instant next_until;
    std::vector<MemberId> users;
  };

  std::unordered_map<std::string, Device> numbers_;
  std::vector<Counters> devices_;
  std::unordered_map<MemberId, std::set<Device>> used_;
};

}  // namespace prof
