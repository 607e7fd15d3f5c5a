// The Coordinator works out whom a closed gate waits for, and when it gives up on them.

#include "base/log.h"
#include "base/text.h"
#include "lockstep/gates/coordinator.h"

namespace prof {

void Coordinator::count_missing(Gate& gate) {
  Groups::Resolved group;
  std::vector<MemberId> awaited;
  if (!gate.pairs.empty()) {
    std::tie(group, awaited) = resolve_pairs(gate);
  } else {
    group = gate.replay != 0 ? Groups::Resolved{.members = replays_.at(gate.replay)}
                             : groups_.resolve(gate.waiters.front().id, gate.first(), ranks_.size());
    awaited = group.members.value_or(ranks_);
    std::erase_if(awaited, [&](MemberId id) { return !gate.key.awaits(id); });
  }
  gate.group_size = group.members ? group.members->size() : ranks_.size();
  gate.exact = group.exact;
  gate.uncounted = false;
  if (gate.handover_until) return;  // The gate has stopped waiting for ranks.
  gate.departed.clear();
  std::vector<MemberId> missing;
  missing.reserve(awaited.size());
  for (const MemberId id : awaited) {
    const Member& member = members_.at(id);
    const uint64_t generation = gate.generation.value_or(member.generation);
    if (member.generation > generation) continue;
    // A rank that has left the previous program is probably starting this one.
    if (!member.present && (member.generation == generation || gate.firm)) {
      gate.departed.push_back(id);
    } else if (member.overdue < (gate.firm ? Overdue::kFirm : Overdue::kSoft)) {
      missing.push_back(id);
    }
  }
  gate.missing = PendingRanks(std::move(missing));

  // The communicator's other ranks have yet to announce themselves, or run without prof.
  gate.unannounced = group.unannounced && gate.group_size < ranks_.size() && gate.key.sequence->waits_for_unannounced;
}

// A gate is stuck if all that it waits for are themselves held at stuck gates.
bool Coordinator::open_stuck_gates(Instant now) {
  if (gates_.size() < 2) return false;
  std::vector<Gate*> stuck;
  for (auto& [key, gate] : gates_) {
    if (!gate.missing.empty() && gate.replay == 0) stuck.push_back(&gate);
  }
  for (size_t before = 0; before != stuck.size();) {
    before = stuck.size();
    size_t held_count = 0;
    for (const Gate* gate : stuck) held_count += gate->waiters.size();
    if (std::erase_if(stuck, [&](const Gate* gate) { return gate->missing.size() > held_count; }) > 0) continue;
    ++stuck_round_;
    for (const Gate* gate : stuck) {
      for (const Waiter& waiter : gate->waiters) waiter.member->stuck_in = stuck_round_;
    }
    const auto is_held = [&](MemberId id) { return members_.at(id).stuck_in == stuck_round_; };
    std::erase_if(stuck, [&](const Gate* gate) { return !gate->missing.all_of(is_held); });
  }
  if (connect_ring(stuck, now)) return true;
  // Soft gates give way first: their ranks may then come on to the firm ones.
  if (!std::ranges::all_of(stuck, &Gate::firm)) std::erase_if(stuck, std::mem_fn(&Gate::firm));
  for (Gate* gate : stuck) {
    if (gate->firm) {
      warn_once(*gate, describe_whereabouts(gate->missing.list()) +
                           ". The ranks reach their kernels in different orders; select one of them with -k to "
                           "measure it in lockstep");
    }
    stop_waiting(*gate, false);
    gate->unannounced = false;
  }
  return !stuck.empty();
}

std::vector<MemberId> Coordinator::stop_waiting(Gate& gate, bool timed_out) {
  std::vector<MemberId> ids = std::exchange(gate.missing, {}).list();
  PROF_DEBUG("{} stops waiting, as {}: {}", describe_gate(gate),
             timed_out ? "it has timed out" : "the ranks wait for each other at different gates",
             ids.empty() ? "some ranks of its communicator are unknown" : describe_whereabouts(ids));
  for (const MemberId id : ids) {
    if (gate.pairs.empty()) gate.key.sequence->stop_waiting_for(id, timed_out);
  }
  for (const Pair& pair : gate.pairs) {
    for (const MemberId id : pair.group.members.value()) {
      if (std::ranges::binary_search(ids, id) && pair.key.awaits(id))
        pair.key.sequence->stop_waiting_for(id, timed_out);
    }
  }
  return ids;
}

bool Coordinator::waits_firmly(const Gate& gate) const {
  return gate.firm && !gate.missing.all_of([&](MemberId id) {
    bool timed_out = false;
    gate.for_each_sequence([&](const GateSequence& sequence) { timed_out = timed_out || sequence.has_timed_out(id); });
    return timed_out;
  });
}

Instant Coordinator::deadline(const Gate& gate) const {
  if (gate.handover_until) return *gate.handover_until;
  const Instant firm = gate.since + timeouts_.firm;
  const bool is_firm = waits_firmly(gate) && gate.replay == 0;
  if (is_firm && timeouts_.for_busy_rank == Duration::zero()) return firm;
  Instant from = gate.since;
  gate.missing.for_each([&](MemberId id) { from = std::max(from, members_.at(id).busy_at); });
  if (is_firm) return std::min(from + timeouts_.firm, firm + timeouts_.for_busy_rank);
  // A replay step waits longer than a firm gate, as a rank may need long to save its memory.
  if (gate.replay != 0) return std::min(firm + timeouts_.handover, from + timeouts_.soft) + timeouts_.firm;
  return std::min(firm, from + timeouts_.soft);
}

Instant Coordinator::next_deadline() const {
  if (settle_at_) return *settle_at_;
  Instant next = barriers_.next_deadline(busy_times());
  if (started_up_ && !unplaced_.empty()) next = std::min(next, unplaced_.front().since + timeouts_.soft);
  for (const auto& [key, gate] : gates_) {
    if (may_open(gate)) next = std::min(next, deadline(gate));
  }
  return next;
}

std::optional<Instant> Coordinator::held_since() const {
  std::optional<Instant> since;
  if (started_up_) return since;
  if (!unplaced_.empty()) since = unplaced_.front().since;
  for (const auto& [key, gate] : gates_) {
    if (!may_open(gate)) since = std::min(since.value_or(Instant::max()), gate.since);
  }
  return since;
}

void Coordinator::tick(Instant now) {
  if (settle_at_) settle(now);
  barriers_.tick(now, busy_times(), output_.messages);
  for (auto& [key, gate] : gates_) {
    if (may_open(gate) && gate.waiting() && now >= deadline(gate)) time_out(gate);
  }
  settle(now);
}

void Coordinator::time_out(Gate& gate) {
  const bool firm = waits_firmly(gate);
  if (firm) {
    output_.notices.push_back(
        {Notice::Level::kDegraded,
         fmt::format("{} timed out after {:g} s: {}. The launch goes ahead. Raise --lockstep-timeout if a rank is "
                     "only slow, or check that the filters select the same launches on every rank.",
                     describe_gate(gate), to_seconds(timeouts_.firm), describe_whereabouts(gate.missing.list()))});
  }
  for (const MemberId id : stop_waiting(gate, true)) {
    Overdue& overdue = members_.at(id).overdue;
    overdue = std::max(overdue, firm ? Overdue::kFirm : Overdue::kSoft);
  }
  if (std::exchange(gate.unannounced, false))
    gate.for_each_sequence([](GateSequence& sequence) { sequence.waits_for_unannounced = false; });
}

void Coordinator::warn_once(Gate& gate, const std::string& cause) {
  if (std::exchange(gate.key.sequence->warned, true)) return;
  output_.notices.push_back({Notice::Level::kWarning, fmt::format("{} opened early: {}.", describe_gate(gate), cause)});
}

std::string Coordinator::name(const std::vector<MemberId>& ids) const {
  constexpr size_t kShown = 8;
  std::vector<int> ranks;
  std::vector<std::string> pids;
  for (const MemberId id : ids) {
    const auto pid = members_.contains(id) ? members_.at(id).pid : std::nullopt;
    pid ? pids.push_back(std::to_string(*pid)) : ranks.push_back(rank_of(id));
  }
  if (pids.empty()) return rank_list(ranks);
  const std::string processes = pids.size() > kShown
                                    ? counted(pids.size(), "process", "processes")
                                    : (pids.size() == 1 ? "process " : "processes ") + prof::join(pids, ", ");
  return ranks.empty() ? processes : rank_list(ranks) + " and " + processes;
}

std::string Coordinator::describe_gate(const Gate& gate) const {
  const std::string held = name(gate.held());
  if (gate.replay != 0) return fmt::format("A step in the replay of \"{}\" on {}", gate.first().kernel, held);
  return fmt::format("The gate that held {} at launch {} of \"{}\"", held, gate.key.occurrence + 1,
                     gate.first().kernel);
}

std::string Coordinator::describe_whereabouts(const std::vector<MemberId>& ids) const {
  constexpr size_t kShown = 4;
  std::string text;
  for (size_t i = 0; i < std::min(ids.size(), kShown); ++i) {
    const Member& member = members_.at(ids[i]);
    const std::string seen =
        member.last_kernel.empty() ? "before any selected kernel" : fmt::format("at \"{}\"", member.last_kernel);
    text += fmt::format("{}{} on {} {}, last seen {}", i == 0 ? "" : "; ", name({ids[i]}), member.host,
                        member.present ? "is missing" : "has left", seen);
  }
  if (ids.size() > kShown) text += "; likewise " + name({ids.begin() + kShown, ids.end()});
  return text;
}

}  // namespace prof
