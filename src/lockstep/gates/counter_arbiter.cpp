#include "lockstep/gates/counter_arbiter.h"

#include <algorithm>
#include <utility>

namespace prof {

CounterArbiter::Device CounterArbiter::number(const std::string& uuid) {
  const auto [entry, added] = numbers_.try_emplace(uuid, devices_.size());
  if (added) devices_.emplace_back();
  return entry->second;
}

void CounterArbiter::note_use(Device device, MemberId member) {
  std::vector<MemberId>& users = devices_[device].users;
  if (std::find(users.begin(), users.end(), member) != users.end()) return;
  users.push_back(member);
  used_[member].insert(device);
}

CounterArbiter::Assignment CounterArbiter::assign(Device device, const std::vector<ContextId>& wanting, Instant now) {
  Counters& counters = devices_[device];
  const auto wants = [&](const std::optional<ContextId>& contender) {
    return contender && std::find(wanting.begin(), wanting.end(), *contender) != wanting.end();
  };
  const ContextId first = *std::min_element(wanting.begin(), wanting.end());
  if (wants(counters.holder)) return {.collector = counters.holder};
  if (counters.holder) {
    if (counters.next) return {};
    counters.next = first;
    note_use(device, first.member);
    return {.ask_to_yield = counters.holder};
  }
  if (counters.next && !wants(counters.next) && now < counters.next_until) return {};
  counters.holder = wants(counters.next) ? counters.next : first;
  note_use(device, counters.holder.value().member);
  counters.next.reset();
  return {.collector = counters.holder};
}

void CounterArbiter::yielded(Device device, ContextId contender, Instant now) {
  constexpr auto kReservation = std::chrono::seconds(1);
  Counters& counters = devices_[device];
  if (counters.holder != contender) return;
  counters.holder.reset();
  counters.next_until = now + kReservation;
}

void CounterArbiter::leave(MemberId member) {
  for (const Device device : std::exchange(used_[member], {})) {
    Counters& counters = devices_[device];
    if (counters.next && counters.next->member == member) counters.next.reset();
    if (counters.holder && counters.holder->member == member) counters.holder = counters.next = std::nullopt;
    std::erase(counters.users, member);
  }
}

}  // namespace prof
