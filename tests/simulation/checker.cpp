#include "checker.h"

#include <algorithm>

#include "ledger.h"

namespace prof::simulation {

// The roll call, the gate itself, and a handover of the counters.
Checker::Checker(const Settings& settings) : longest_wait_(from_seconds(2 * settings.lockstep_timeout_s + 5.001)) {}

void Checker::arrived(int rank, const GateArrival& arrival, const std::string& group, int group_size, Instant now) {
  Held held{arrival, std::nullopt, group_size, now};
  if (!group.empty()) held.gate = {group, arrival.kernel, occurrences_[{rank, group, arrival.kernel}]++};
  held_[rank] = std::move(held);
}

void Checker::counted(int rank, const LaunchCount& count, const std::string& group) {
  if (!group.empty()) occurrences_[{rank, group, count.kernel}] += count.launches;
}

void Checker::released(const std::vector<std::pair<int, Release>>& releases, Instant now) {
  std::map<GateKey, std::vector<std::pair<Held, Release>>> by_gate;
  for (const auto& [rank, release] : releases) {
    require(held_.contains(rank) && held_[rank].arrival.ticket == release.ticket, "a rank was released twice");
    Held held = std::move(held_.extract(rank).mapped());
    require(now - held.since <= longest_wait_, "a rank was held beyond every deadline");
    if (release.collect) {
      require(held.arrival.ready, "a rank was told to collect on a busy GPU");
      require(holders_.try_emplace(held.arrival.device, rank).first->second == rank,
              "two ranks hold one GPU's counters");
      devices_[rank] = held.arrival.device;
    }
    require(held.gate || (!release.gate && !release.complete), "a launch on its own was given a gate");
    if (held.gate) by_gate[*held.gate].emplace_back(held, release);
  }
  for (const auto& [key, members] : by_gate) {
    const Release& plan = members.front().second;
    for (const auto& [held, release] : members) {
      require(std::tie(release.gate, release.open, release.complete) == std::tie(plan.gate, plan.open, plan.complete),
              "a group was given two plans");
      require(!plan.complete || held.arrival.ready, "a gate was called complete with a rank that was not ready");
      require(!plan.open || held.arrival.intent != Intent::kContinue, "a group opened results before it had finished");
    }
    const int group_size = members.front().first.group_size;
    require(!plan.complete || static_cast<int>(members.size()) == (group_size > 0 ? group_size : joined_),
            "a gate was called complete without its whole group");
    if (!plan.gate) continue;
    require(ids_.try_emplace(key, *plan.gate).first->second == *plan.gate, "one gate has two numbers");
    require(gates_.try_emplace(*plan.gate, key).first->second == key, "two gates have one number");
  }
}

void Checker::yielded(int rank) {
  if (const auto device = devices_.extract(rank)) holders_.erase(device.mapped());
}

void Checker::left(int rank) {
  held_.erase(rank);
  yielded(rank);
}

void Checker::finish() const { require(held_.empty(), "a rank was never released"); }

}  // namespace prof::simulation
