// Whom each rank's running kernels may be waiting for. Only that tells a kernel which will never end from a slow one.

#include <algorithm>

#include "lockstep/gates/coordinator.h"

namespace prof {

void Coordinator::note_partners(const Gate& gate) {
  constexpr size_t kMostLaunches = 64;
  const auto names_ranks = [&](const Waiter& waiter) {
    if (gate.replay != 0) return waiter.arrival->capability.kind == ReplayCapability::Kind::kTogether;
    return waiter.arrival->group.kind != Group::Kind::kEveryone && waiter.arrival->group.kind != Group::Kind::kAlone;
  };
  std::shared_ptr<Partners> partners;
  if (gate.exact && std::ranges::any_of(gate.waiters, names_ranks)) {
    partners = std::make_shared<Partners>(Partners{.kernel = gate.first().kernel, .departed = gate.departed});
    if (const auto dropped = dropped_.extract({gate.sequence, gate.occurrence}))
      partners->departed.insert(partners->departed.end(), dropped.mapped().begin(), dropped.mapped().end());
    partners->launched.reserve(gate.waiters.size());
    for (const Waiter& waiter : gate.waiters) partners->launched.push_back(waiter.id);
    std::ranges::sort(partners->launched);
    partners->are_all = partners->launched.size() + partners->departed.size() == gate.group_size;
  }
  for (const Waiter& waiter : gate.waiters) {
    auto& launches = waiter.member->launches;
    if (waiter.arrival->ready && (partners || waiter.arrival->wants_start_barrier)) launches.clear();
    if (partners && names_ranks(waiter) && launches.size() < kMostLaunches) launches.push_back(partners);
  }
}

const Coordinator::Partners* Coordinator::partners_of(MemberId id, const std::string& kernel) const {
  const auto& launches = members_.at(id).launches;
  const auto found = std::ranges::find(launches, kernel, &Partners::kernel);
  return found != launches.end() ? found->get() : nullptr;
}

std::optional<MemberId> Coordinator::abandoned_by(MemberId id, const std::string& kernel) const {
  for (const auto& partners : members_.at(id).launches) {
    const auto gone =
        std::ranges::find_if(partners->departed, [&](MemberId other) { return members_.at(other).ended; });
    if (partners->kernel == kernel && gone != partners->departed.end()) return *gone;
  }
  return std::nullopt;
}

}  // namespace prof
