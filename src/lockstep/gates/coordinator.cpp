#include "lockstep/gates/coordinator.h"

#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "protocol/variants.h"

namespace prof {

Coordinator::Coordinator(Timeouts timeouts, bool insists_on_replay)
    : timeouts_(timeouts),
      insists_on_replay_(insists_on_replay),
      barriers_(std::min(timeouts.soft, timeouts.firm), timeouts.firm) {
  timeouts_.soft = std::min(timeouts_.soft, timeouts_.firm);
}

void Coordinator::join(MemberId id, std::string host, Instant now) {
  if (const auto earlier = members_.find(id); earlier != members_.end()) {
    // A program that met no other rank, such as one rank's preprocessing, does not begin a generation.
    if (earlier->second.generation == generation_ && std::exchange(generation_has_interacted_, false)) ++generation_;
    for (const auto& [key, sequence] : sequences_) sequence->forget(id);
    groups_.release_all(id);
  }
  const bool added = members_.insert_or_assign(id, Member{.host = std::move(host), .generation = generation_}).second;
  if (added && id < kFirstHelper) ranks_.insert(std::lower_bound(ranks_.begin(), ranks_.end(), id), id);
  if (started_up_) recount(now);
}

void Coordinator::note_interaction(MemberId id) {
  if (id < kFirstHelper && members_.at(id).generation == generation_) generation_has_interacted_ = true;
}

void Coordinator::end_start_up(Instant now) {
  if (std::exchange(started_up_, true)) return;
  for (auto& [key, gate] : gates_) gate.since = now;
  recount(now);
}

void Coordinator::leave(MemberId id, Instant now) {
  members_.at(id).present = false;
  arbiter_.leave(id);
  barriers_.leave(id, now, output_.messages);
  const bool is_held = members_.at(id).gates > 0;
  for (auto& [key, gate] : gates_) {
    if (gate.missing.remove(id)) gate.departed.push_back(id);
    if (is_held && std::ranges::count(gate.waiters, id, &Waiter::id) > 0)
      dropped_[{gate.sequence, gate.occurrence}].push_back(id);
  }
  if (is_held || !unplaced_.empty()) drop_waiters({id});
  settle_soon(now);
}

void Coordinator::note_ended(MemberId id) {
  members_.at(id).ended = true;
  members_.at(id).launches.clear();
  // A rank's memory is remembered until the rank starts again, as others may yet launch a kernel into it.
  if (id >= kFirstHelper) groups_.release_all(id);
}

void Coordinator::stop_gating(const std::set<MemberId>& ids, Instant now) {
  for (const MemberId id : ids) {
    members_.at(id).overdue = Overdue::kFirm;
    barriers_.leave(id, now, output_.messages);
  }
  for (const auto& [id, ticket] : drop_waiters(ids)) output_.messages.emplace_back(id, Release{ticket});
  recount(now);
}

std::vector<std::pair<MemberId, uint64_t>> Coordinator::drop_waiters(const std::set<MemberId>& ids) {
  std::vector<std::pair<MemberId, uint64_t>> dropped;
  const auto drop = [&](ArrivingRank& caller) {
    if (ids.contains(caller.id) && caller.ticket != 0)
      dropped.emplace_back(caller.id, std::exchange(caller.ticket, 0));
    return caller.ticket == 0;
  };
  for (Unplaced& unplaced : unplaced_) drop(unplaced.caller);
  for (auto& [key, gate] : gates_) {
    for (Waiter& waiter : gate.waiters) waiter.member->gates -= drop(waiter) ? 1 : 0;
    std::erase_if(gate.waiters, [](const Waiter& waiter) { return waiter.ticket == 0; });
  }
  for (auto it = gates_.begin(); it != gates_.end();) it = it->second.waiters.empty() ? erase(it) : std::next(it);
  return dropped;
}

Coordinator::Gates::iterator Coordinator::erase(Gates::iterator gate) {
  for (const Pair& pair : gate->second.pairs) gate_of_pair_.erase(pair.key);
  return gates_.erase(gate);
}

void Coordinator::handle(MemberId id, const Arrival& arrival, Instant now) {
  ArrivingRank caller{id, ticket_of(arrival)};
  if (const auto place = place_of(arrival))
    caller = {id, caller.ticket, device_number(place->device), place->context};
  arrive({&caller, 1}, arrival, now);
}

void Coordinator::arrive(std::span<const ArrivingRank> callers, const Arrival& arrival, Instant now) {
  if (ranks_.size() > kSmallJob) settle_soon(now);  // So that `next_deadline` need not look for who is missing.
  match(
      arrival, [&](const GateArrival& at_gate) { arrive_at_launch(callers, at_gate, now); },
      [&](const LaunchCount& count) {
        std::vector<ArrivingRank> counted(callers.begin(), callers.end());
        for (ArrivingRank& caller : counted) caller.launches = count.launches;
        arrive_at_launch(counted, {.kernel = count.kernel, .group = count.group}, now);
      },
      [&](const ReplayStep& step) { arrive_at_step(callers, step, now); },
      [&](const BarrierArrival& at_barrier) {
        for (const ArrivingRank& caller : callers)
          barriers_.arrive(caller.id, caller.ticket, at_barrier, now, output_.messages);
      });
}

void Coordinator::note_presence(std::span<const ArrivingRank> callers, const std::string& kernel) {
  for (const ArrivingRank& caller : callers) {
    Member& member = members_.at(caller.id);
    member.overdue = Overdue::kNone;
    member.last_kernel = kernel;
    if (caller.ticket != 0) arbiter_.note_use(caller.device, caller.id);
  }
}

void Coordinator::arrive_at_launch(std::span<const ArrivingRank> callers, const GateArrival& arrival, Instant now) {
  note_presence(callers, arrival.kernel);
  const auto is_like_first = [&](const ArrivingRank& caller) {
    return caller.id < kFirstHelper && caller.launches <= 1 &&
           members_.at(caller.id).generation == members_.at(callers.front().id).generation;
  };
  const bool one_sequence =
      (arrival.group.kind == Group::Kind::kEveryone || arrival.group.kind == Group::Kind::kCommunicator) &&
      std::ranges::all_of(callers, is_like_first);
  while (one_sequence && !callers.empty()) settle(count_launches(callers, arrival, now), now);
  for (const ArrivingRank& caller : callers) arrive_singly(caller, arrival, now);
}

void Coordinator::arrive_singly(const ArrivingRank& caller, const GateArrival& arrival, Instant now) {
  if (arrival.group.kind == Group::Kind::kAlone || caller.id >= kFirstHelper) {
    if (caller.ticket == 0) return;
    Gate alone{.exact = false};
    hold(alone, {&caller, 1}, arrival);
    release(alone, now);
    return;
  }
  if (arrival.group.kind == Group::Kind::kPointToPoint && groups_.knows(arrival.group.communicator))
    return arrive_with_peers(caller, arrival, now);
  const bool is_placed = arrival.group.kind != Group::Kind::kPeerMemory ||
                         (started_up_ && unplaced_.empty() && groups_.knows_owners(arrival.group));
  if (is_placed) {
    settle(count_launch(caller, arrival, now), now);
    return needs_recount_ ? settle_soon(now) : void();
  }
  unplaced_.push_back({caller, arrival, now});
  settle_soon(now);
}

void Coordinator::hold(Gate& gate, std::span<const ArrivingRank> callers, const GateArrival& arrival) {
  const bool is_new = gate.arrivals.empty() || !is_alike(gate.arrivals.front(), arrival);
  GateArrival& shared = is_new ? gate.arrivals.emplace_front(arrival) : gate.arrivals.front();
  shared.lead_ns = std::max(shared.lead_ns, arrival.lead_ns);
  for (const ArrivingRank& caller : callers) {
    gate.waiters.push_back({caller, &members_.at(caller.id), &shared});
    ++gate.waiters.back().member->gates;
  }
}

void Coordinator::place_arrivals(Instant now) {
  for (; !unplaced_.empty(); unplaced_.pop_front()) {
    const auto& [caller, arrival, since] = unplaced_.front();
    if (ranks_.size() > 1 && !groups_.knows_owners(arrival.group) && now < since + timeouts_.soft) return;
    groups_.give_up_on_owners(arrival.group);
    count_launch(caller, arrival, now);
  }
}

std::optional<uint64_t> Coordinator::generation_of(MemberId id, const GateArrival& arrival) const {
  return groups_.knows(arrival.group.communicator) ? std::nullopt : std::optional(members_.at(id).generation);
}

std::pair<Coordinator::GateKey, std::shared_ptr<GateSequence>> Coordinator::next_launch(MemberId id,
                                                                                        const std::string& group,
                                                                                        const GateArrival& arrival) {
  std::string name = std::to_string(generation_of(id, arrival).value_or(0)) + "/" + group + "/" + arrival.kernel;
  auto& sequence = sequences_[name];
  if (!sequence) sequence = std::make_shared<GateSequence>();
  return {{std::move(name), sequence->launches(id)}, sequence};
}

void Coordinator::skip_earlier(const ArrivingRank& caller, const std::string& group, const GateArrival& arrival) {
  if (caller.launches <= 1) return;
  const auto [first, sequence] = next_launch(caller.id, group, arrival);
  sequence->skip(caller.id, caller.launches - 1);
  const auto is_passed = [&first = first](const auto& gates) {
    const auto next = gates.lower_bound(first);
    return next != gates.end() && next->first.first == first.first;
  };
  needs_recount_ = needs_recount_ || is_passed(gates_) || is_passed(gate_of_pair_);
}

Coordinator::Gates::iterator Coordinator::count_launch(const ArrivingRank& caller, const GateArrival& arrival,
                                                       Instant now) {
  if (caller.launches > 1) skip_earlier(caller, groups_.key(caller.id, arrival, ranks_.size()), arrival);
  std::span<const ArrivingRank> one(&caller, 1);
  return count_launches(one, arrival, now);
}

Coordinator::Gates::iterator Coordinator::count_launches(std::span<const ArrivingRank>& callers,
                                                         const GateArrival& arrival, Instant now) {
  const MemberId first = callers.front().id;
  const auto [key, sequence] = next_launch(first, groups_.key(first, arrival, ranks_.size()), arrival);
  auto gate = gates_.find(key);
  const bool on_time = gate != gates_.end() || key.second == sequence->lead();
  size_t count = 0;
  for (; count < callers.size() && sequence->arrive(callers[count].id, key.second, on_time); ++count) {
    if (gate != gates_.end()) gate->second.missing.remove(callers[count].id);
  }
  const auto counted = std::exchange(callers, callers.subspan(count)).first(count);
  if (counted.front().ticket == 0) return gate;

  const bool created = gate == gates_.end();
  if (created) {
    Gate fresh{.sequence = sequence, .occurrence = key.second, .generation = generation_of(first, arrival), .since = now};
    gate = gates_.emplace(key, std::move(fresh)).first;
  }
  hold(gate->second, counted, arrival);
  if (arrival.group.kind == Group::Kind::kPeerMemory && groups_.resolve(first, arrival, ranks_.size()).guessed)
    gate->second.guessed = true;
  const bool hardened = arrival.firm && !std::exchange(gate->second.firm, true);
  // Where thousands of ranks are late for a gate that has opened, each would open it again, and count the whole group.
  constexpr int kMostLateCounts = 8;
  if (!on_time && late_counts_ >= kMostLateCounts) {
    gate->second.uncounted = needs_recount_ = true;
  } else if (created || hardened) {
    count_missing(gate->second);
    if (!on_time && gate->second.group_size > kSmallJob) ++late_counts_;
  }
  if (created) gate->second.waiters.reserve(gate->second.missing.size() + count);
  return gate;
}

// A replay has one step open at a time, and only that step's release ends it.
void Coordinator::arrive_at_step(std::span<const ArrivingRank> callers, const ReplayStep& step, Instant now) {
  note_presence(callers, step.kernel);
  const GateKey key{"replay", step.replay};
  auto gate = gates_.find(key);
  const bool created = gate == gates_.end();
  const auto sequence = created ? std::make_shared<GateSequence>() : gate->second.sequence;
  std::vector<ArrivingRank> expected;
  for (const ArrivingRank& caller : callers) {
    if (replays_.includes(step.replay, caller.id) && sequence->arrive(caller.id, 0, true)) {
      expected.push_back(caller);
    } else {
      output_.messages.emplace_back(caller.id, Release{caller.ticket});
    }
  }
  if (expected.empty()) return;
  if (created)
    gate = gates_.emplace(key, Gate{.sequence = sequence, .firm = true, .since = now, .replay = key.second}).first;
  using Kind = ReplayCapability::Kind;
  hold(gate->second, expected,
       {.kernel = step.kernel,
        .intent = step.wants_pass ? Intent::kContinue : Intent::kSyncOnly,
        .ready = true,
        .capability = {step.together ? Kind::kTogether : Kind::kAlone, step.obstacle},
        .wants_start_barrier = step.wants_start_barrier,
        .lead_ns = step.lead_ns});
  for (const ArrivingRank& caller : expected) gate->second.missing.remove(caller.id);
  if (created) count_missing(gate->second);
  settle(gate, now);
}

void Coordinator::handle(MemberId id, const Yielded& yielded, Instant now) {
  arbiter_.yielded(device_number(yielded.device), {id, yielded.context}, now);
  settle_soon(now);
}

void Coordinator::handle(MemberId id, const CommunicatorJoined& joined, Instant now) {
  if (id >= kFirstHelper) return;
  groups_.add(id, joined);
  if (joined.size > 1) note_interaction(id);
  needs_recount_ = true;  // Until then, the communicator's gates wait for the seats that they do not know.
  settle_soon(now);
}

void Coordinator::handle(MemberId id, const MemoryChange& change, Instant now) {
  match(
      change,
      [&](const MemoryExported& exported) {
        groups_.memory().add(id, exported);
        settle_soon(now);
      },
      [&](const MemoryImported& imported) {
        groups_.memory().add(id, imported);
        note_interaction(id);
      },
      [&](const MemoryReleased& released) { groups_.release(id, released.handle); });
}

void Coordinator::note_busy(MemberId id, Instant now) { members_.at(id).busy_at = now; }

void Coordinator::count_missing(Gate& gate) {
  Groups::Resolved group;
  std::vector<MemberId> awaited;
  if (!gate.pairs.empty()) {
    std::tie(group, awaited) = resolve_pairs(gate);
  } else {
    group = gate.replay != 0 ? Groups::Resolved{.members = replays_.members(gate.replay)}
                             : groups_.resolve(gate.waiters.front().id, gate.first(), ranks_.size());
    std::ranges::copy_if(group.members ? *group.members : ranks_, std::back_inserter(awaited),
                         [&](MemberId id) { return gate.sequence->awaits(id, gate.occurrence); });
  }
  gate.group_size = group.members ? group.members->size() : ranks_.size();
  gate.exact = group.exact;
  gate.uncounted = false;
  if (gate.handover_until) return;  // It has stopped waiting for ranks.
  gate.departed.clear();
  std::vector<MemberId> missing;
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

  // The other seats belong to ranks whose word is still on its way, or to ranks that run without prof.
  gate.unannounced = group.unannounced && gate.group_size < ranks_.size() && gate.sequence->waits_for_unannounced;
}

void Coordinator::recount(Instant now) {
  needs_recount_ = true;
  settle(now);
}

void Coordinator::settle_soon(Instant now) {
  if (ranks_.size() <= kSmallJob) return settle(now);
  if (!settle_at_) settle_at_ = now + kLargeJobDelay;
}

void Coordinator::settle(Instant now) {
  settle_at_.reset();
  if (started_up_) place_arrivals(now);
  late_counts_ = 0;
  if (std::exchange(needs_recount_, false)) {
    for (auto& [key, gate] : gates_) count_missing(gate);
  }
  awaits_handover_ = false;
  do {
    for (auto it = gates_.begin(); it != gates_.end();) {
      Gate& gate = it->second;
      it = is_running(gate) && !gate.waiting() && release(gate, now) ? erase(it) : std::next(it);
    }
  } while (started_up_ && open_stuck_gates(now));
}

void Coordinator::settle(Gates::iterator gate, Instant now) {
  bool affects_others = awaits_handover_;
  if (gate != gates_.end() && is_running(gate->second)) {
    const auto is_held = [&](MemberId id) { return members_.at(id).gates > 0; };
    if (gate->second.waiting()) {
      affects_others = affects_others || gate->second.missing.all_of(is_held);
    } else if (release(gate->second, now)) {
      erase(gate);
    }
  }
  if (affects_others) settle_soon(now);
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
  if (std::any_of(stuck.begin(), stuck.end(), [](const Gate* gate) { return !gate->firm; })) {
    std::erase_if(stuck, [](const Gate* gate) { return gate->firm; });
  }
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
  for (const MemberId id : ids) {
    if (gate.pairs.empty()) gate.sequence->stop_waiting_for(id, timed_out);
  }
  for (const Pair& pair : gate.pairs) {
    for (const MemberId id : pair.group.members.value()) {
      if (std::ranges::binary_search(ids, id) && pair.sequence->awaits(id, pair.key.second))
        pair.sequence->stop_waiting_for(id, timed_out);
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
  if (waits_firmly(gate) && gate.replay == 0) return firm;
  Instant from = gate.since;
  for (const MemberId id : gate.missing.list()) from = std::max(from, members_.at(id).busy_at);
  // A rank may need long to save its memory.
  if (gate.replay != 0) return std::min(firm + timeouts_.handover, from + timeouts_.soft) + timeouts_.firm;
  return std::min(firm, from + timeouts_.soft);
}

std::optional<Instant> Coordinator::next_deadline() const {
  if (settle_at_) return settle_at_;
  std::optional<Instant> next = barriers_.next_deadline(busy_times());
  if (started_up_ && !unplaced_.empty())
    next = std::min(next.value_or(Instant::max()), unplaced_.front().since + timeouts_.soft);
  for (const auto& [key, gate] : gates_) {
    if (is_running(gate)) next = std::min(next.value_or(Instant::max()), deadline(gate));
  }
  return next;
}

std::optional<Instant> Coordinator::held_since() const {
  std::optional<Instant> since;
  if (started_up_) return since;
  if (!unplaced_.empty()) since = unplaced_.front().since;
  for (const auto& [key, gate] : gates_) {
    if (!is_running(gate)) since = std::min(since.value_or(Instant::max()), gate.since);
  }
  return since;
}

Barriers::BusyAt Coordinator::busy_times() const {
  return [this](MemberId id) { return members_.at(id).busy_at; };
}

void Coordinator::tick(Instant now) {
  if (settle_at_) settle(now);
  barriers_.tick(now, busy_times(), output_.messages);
  for (auto& [key, gate] : gates_) {
    if (is_running(gate) && gate.waiting() && now >= deadline(gate)) time_out(gate);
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

Coordinator::Wanting Coordinator::find_contests(Gate& gate, bool open) const {
  const auto is_due = [&](const Waiter& waiter) {
    return waiter.arrival->ready && waiter.arrival->intent == (open ? Intent::kOpen : Intent::kContinue);
  };
  std::set<CounterArbiter::Device> lack_passes;
  for (const Waiter& waiter : gate.waiters) {
    if (is_due(waiter) && !waiter.arrival->retakes && arbiter_.is_shared(waiter.device))
      lack_passes.insert(waiter.device);
  }
  Wanting wanting;
  for (Waiter& waiter : gate.waiters) {
    const bool wants = is_due(waiter) && !(waiter.arrival->retakes && lack_passes.contains(waiter.device));
    waiter.collects = wants && arbiter_.holder(waiter.device) == waiter.context_id();
    if (wants && !waiter.collects) wanting[waiter.device].push_back(waiter.context_id());
  }
  for (const Waiter& waiter : gate.waiters) {
    const bool keeps = waiter.arrival->keeps_counters && arbiter_.holder(waiter.device) == waiter.context_id();
    if ((waiter.collects || keeps) && !wanting.empty()) wanting.erase(waiter.device);
  }
  return wanting;
}

bool Coordinator::release(Gate& gate, Instant now) {
  const auto any = [&](auto test) {
    return std::any_of(gate.waiters.begin(), gate.waiters.end(),
                       [&](const Waiter& each) { return test(*each.arrival); });
  };
  // The group opens its next results together, once all have finished the last.
  const bool open = !any([](const GateArrival& arrival) { return arrival.intent == Intent::kContinue; });
  const Wanting wanting = find_contests(gate, open);
  if (await_handover(gate, wanting, now)) {
    awaits_handover_ = true;
    return false;
  }
  if (gate.firm && !gate.departed.empty()) warn_once(gate, describe_whereabouts(gate.departed));

  std::set<CounterArbiter::ContextId> winners;
  for (const auto& [device, contenders] : wanting) {
    const auto [collector, holder] = arbiter_.assign(device, contenders, now);
    if (collector) winners.insert(winners.end(), *collector);
    if (holder) output_.messages.emplace_back(holder->member, YieldRequest{.context = holder->context});
  }
  for (Waiter& waiter : gate.waiters) waiter.collects = waiter.collects || winners.contains(waiter.context_id());
  Release plan{.open = open};
  plan.complete = gate.exact && !gate.guessed && gate.waiters.size() == gate.group_size &&
                  !any([](const GateArrival& arrival) { return !arrival.ready; });
  plan.idle = !any([](const GateArrival& arrival) { return arrival.intent != Intent::kSyncOnly || arrival.mid_step; });
  if (gate.waiters.size() > 1) note_interaction(gate.waiters.front().id);
  if (gate.sequence != nullptr && open &&
      any([](const GateArrival& arrival) { return arrival.intent == Intent::kOpen; })) {
    plan.gate = gate.sequence->gate_id(gate.occurrence, next_gate_id_);
  }
  note_partners(gate);
  plan_replay(gate, plan);
  plan_timing(gate, plan, now);
  const uint64_t replay = plan.replay;
  if (output_.messages.empty()) output_.messages.reserve(gate.waiters.size());
  for (const Waiter& waiter : gate.waiters) {
    --waiter.member->gates;
    plan.ticket = waiter.ticket;
    plan.replay = replay != 0 && replays_.includes(replay, waiter.id) ? replay : 0;
    plan.collect = waiter.collects;
    plan.shares_gpu = arbiter_.is_shared(waiter.device);
    output_.messages.emplace_back(waiter.id, plan);
  }
  return true;
}

void Coordinator::plan_replay(const Gate& gate, Release& plan) {
  std::vector<Replays::Participant> participants;
  participants.reserve(gate.waiters.size());
  for (const Waiter& waiter : gate.waiters)
    participants.push_back({waiter.id, waiter.arrival, waiter.arrival->intent != Intent::kSyncOnly, waiter.collects});
  if (gate.replay != 0) {
    replays_.proceed(gate.replay, participants, plan);
  } else if (plan.open && gate.guessed) {
    plan.obstacle = "it is not certain which launches of the other ranks it waits for";
  } else if (plan.open) {
    replays_.begin(participants, ranks_.size(), groups_.memory(), plan);
  }
  if (!insists_on_replay_ || plan.obstacle.empty() || !fallbacks_.insert(gate.first().kernel).second) return;
  output_.notices.push_back({Notice::Level::kWarning, fmt::format("\"{}\" falls back from kernel replay to spread: {}.",
                                                                  gate.first().kernel, plan.obstacle)});
}

void Coordinator::plan_timing(const Gate& gate, Release& plan, Instant now) {
  bool wants_start_barrier = false;
  bool parts = true;
  bool all_ready = true;
  int64_t lead_ns = 0;
  for (const Waiter& waiter : gate.waiters) {
    wants_start_barrier = wants_start_barrier || waiter.arrival->wants_start_barrier;
    parts = parts && waiter.arrival->can_wait_at_exit;
    all_ready = all_ready && waiter.arrival->ready;
    lead_ns = std::max(lead_ns, waiter.arrival->lead_ns);
  }
  // A rank that is not ready has to know that others were held, as its earlier work may have been waiting for them.
  if ((!wants_start_barrier && !parts && all_ready) || gate.waiters.size() < 2) return;
  // A replay has steps of its own to start together at.
  if (gate.replay != 0) return wants_start_barrier ? Barriers::schedule(plan, lead_ns, now) : void();
  std::vector<MemberId> ids;
  ids.reserve(gate.waiters.size());
  for (const Waiter& waiter : gate.waiters) ids.push_back(waiter.id);
  std::sort(ids.begin(), ids.end());
  PendingRanks members(std::move(ids));
  // By the clock, so that it also differs between the runs of application replay.
  plan.release_id = last_release_id_ = std::max(last_release_id_ + 1, to_nanoseconds(now));
  if (wants_start_barrier && plan.replay == 0)
    plan.start_barrier = barriers_.begin("before " + gate.first().kernel, members, now);
  if (parts) plan.exit_barrier = barriers_.begin("after " + gate.first().kernel, std::move(members), now);
}

// A holder that stands idle at this very gate can hand over now, and then no launch is wasted.
bool Coordinator::await_handover(Gate& gate, const Wanting& wanting, Instant now) {
  if (gate.handover_until && now >= *gate.handover_until) return false;
  bool awaited = false;
  for (Waiter& waiter : gate.waiters) {
    const auto others = wanting.find(waiter.device);
    if (others == wanting.end() || !waiter.arrival->ready || arbiter_.holder(waiter.device) != waiter.context_id())
      continue;
    if (!std::exchange(waiter.asked_to_yield, true))
      output_.messages.emplace_back(waiter.id, YieldRequest{waiter.context, waiter.ticket});
    awaited = true;
  }
  // A replay can afford to wait for a holder that is elsewhere, as the kernel may not come again.
  for (const auto& [device, contenders] : wanting) {
    if (gate.replay == 0) break;
    const auto [collector, holder] = arbiter_.assign(device, contenders, now);
    if (holder) output_.messages.emplace_back(holder->member, YieldRequest{.context = holder->context});
    awaited = awaited || !collector;
  }
  if (awaited && !gate.handover_until) gate.handover_until = now + timeouts_.handover;
  return awaited;
}

void Coordinator::warn_once(Gate& gate, const std::string& cause) {
  if (std::exchange(gate.sequence->warned, true)) return;
  output_.notices.push_back({Notice::Level::kWarning, fmt::format("{} opened early: {}.", describe_gate(gate), cause)});
}

std::string Coordinator::describe_gate(const Gate& gate) const {
  std::vector<int> held;
  held.reserve(gate.waiters.size());
  for (const Waiter& waiter : gate.waiters) held.push_back(waiter.id);
  if (gate.replay != 0)
    return fmt::format("A step in the replay of \"{}\" on {}", gate.first().kernel, rank_list(held));
  return fmt::format("The gate that held {} at launch {} of \"{}\"", rank_list(held), gate.occurrence + 1,
                     gate.first().kernel);
}

std::string Coordinator::describe_whereabouts(const std::vector<MemberId>& ids) const {
  constexpr size_t kShown = 4;
  std::string text;
  for (size_t i = 0; i < std::min(ids.size(), kShown); ++i) {
    const Member& member = members_.at(ids[i]);
    const std::string seen =
        member.last_kernel.empty() ? "before any selected kernel" : fmt::format("at \"{}\"", member.last_kernel);
    text += fmt::format("{}rank {} on {} {}, last seen {}", i == 0 ? "" : "; ", ids[i], member.host,
                        member.present ? "is missing" : "has left", seen);
  }
  if (ids.size() > kShown) text += "; likewise " + rank_list({ids.begin() + kShown, ids.end()});
  return text;
}

}  // namespace prof
