#include "lockstep/gates/coordinator.h"

#include "protocol/variants.h"

namespace prof {

void Coordinator::join(MemberId id, std::string host, Instant now) {
  if (const auto earlier = members_.find(id); earlier != members_.end()) {
    // A program that dealt with no other rank, such as one rank's preprocessing, does not begin a generation.
    if (earlier->second.generation == generation_ && std::exchange(generation_has_interacted_, false)) ++generation_;
    for (const auto& [key, sequence] : sequences_) sequence->forget(id);
    groups_.release_all(id);
  }
  members_[id] = {.host = std::move(host), .rank = id, .generation = generation_};
  set_role(id, id < kFirstHelper, now);
}

void Coordinator::set_role(MemberId id, bool is_rank, Instant now) {
  members_.at(id).is_rank = is_rank;
  groups_.memory().set_helper(id, !is_rank);
  const auto place = std::ranges::lower_bound(ranks_, id);
  const bool is_listed = place != ranks_.end() && *place == id;
  if (is_rank && !is_listed) ranks_.insert(place, id);
  if (!is_rank && is_listed) ranks_.erase(place);
  if (started_up_) settle(now, /*recount=*/true);
}

void Coordinator::end_start_up(Instant now) {
  if (std::exchange(started_up_, true)) return;
  for (auto& [key, gate] : gates_) gate.since = now;
  settle(now, /*recount=*/true);
}

void Coordinator::leave(MemberId id, Instant now) {
  members_.at(id).present = false;
  arbiter_.leave(id);
  barriers_.leave(id, now, output_.messages);
  const bool is_held = members_.at(id).gates > 0;
  for (auto& [key, gate] : gates_) {
    if (gate.missing.remove(id)) gate.departed.push_back(id);
    if (is_held && std::ranges::count(gate.waiters, id, &Waiter::id) > 0) dropped_[key].push_back(id);
  }
  if (is_held || !unplaced_.empty()) drop_waiters({id});
  settle_soon(now);
}

void Coordinator::note_ended(MemberId id) {
  members_.at(id).ended = true;
  members_.at(id).launches.clear();
  // A rank's memory is remembered until the rank starts again, as others may yet launch a kernel into it.
  if (!members_.at(id).is_rank) groups_.release_all(id);
}

void Coordinator::stop_gating(const std::set<MemberId>& ids, Instant now) {
  for (const MemberId id : ids) {
    members_.at(id).overdue = Overdue::kFirm;
    barriers_.leave(id, now, output_.messages);
  }
  for (const auto& [id, ticket] : drop_waiters(ids)) output_.messages.emplace_back(id, Release{ticket});
  settle(now, /*recount=*/true);
}

void Coordinator::restart(Timeouts timeouts) {
  timeouts_ = capped(timeouts);
  barriers_ = Barriers(timeouts_.soft, timeouts_.firm + timeouts_.for_busy_rank);
  sequences_.clear();
  dropped_.clear();
  unplaced_.clear();
  next_gate_id_ = 0;
  for (auto& [id, member] : members_) {
    arbiter_.leave(id);
    member.launches.clear();
    member.overdue = Overdue::kNone;
    member.last_kernel.clear();
  }
}

std::vector<std::pair<MemberId, uint64_t>> Coordinator::drop_waiters(const std::set<MemberId>& ids) {
  std::vector<std::pair<MemberId, uint64_t>> dropped;
  const auto drop = [&](ArrivingRank& caller) {
    if (ids.contains(caller.id) && caller.ticket != 0) dropped.emplace_back(caller.id, std::exchange(caller.ticket, 0));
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

void Coordinator::handle(MemberId id, const Yielded& yielded, Instant now) {
  arbiter_.yielded(device_number(yielded.device), {id, yielded.context}, now);
  settle_soon(now);
}

void Coordinator::handle(MemberId id, const CommunicatorJoined& joined, Instant now) {
  if (!members_.at(id).is_rank) return;
  groups_.add(id, joined);
  if (joined.size > 1) note_interaction(id);
  needs_recount_ = true;  // A gate of the communicator may have been waiting to learn who this rank is.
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

void Coordinator::settle_soon(Instant now) {
  if (ranks_.size() <= kSmallJob) return settle(now);
  if (!settle_at_) settle_at_ = now + kLargeJobDelay;
}

void Coordinator::settle(Instant now, bool recount) {
  settle_at_.reset();
  if (started_up_) place_arrivals(now);
  late_counts_ = 0;
  if (std::exchange(needs_recount_, false) || recount) {
    for (auto& [key, gate] : gates_) count_missing(gate);
  }
  awaits_handover_ = false;
  do {
    for (auto it = gates_.begin(); it != gates_.end();)
      it = may_open(it->second) && !it->second.waiting() && release(it->second, now) ? erase(it) : std::next(it);
  } while (started_up_ && open_stuck_gates(now));
}

void Coordinator::settle(Gates::iterator gate, Instant now) {
  bool affects_others = awaits_handover_;
  if (gate != gates_.end() && may_open(gate->second)) {
    const auto is_held = [&](MemberId id) { return members_.at(id).gates > 0; };
    if (gate->second.waiting()) {
      affects_others = affects_others || gate->second.missing.all_of(is_held);
    } else if (release(gate->second, now)) {
      erase(gate);
    }
  }
  if (affects_others) settle_soon(now);
}

const Coordinator::Partners* Coordinator::partners_of(MemberId id, const std::string& kernel) const {
  const auto& launches = members_.at(id).launches;
  const auto found = std::ranges::find(launches, kernel, &Partners::kernel);
  return found != launches.end() ? found->get() : nullptr;
}

std::optional<MemberId> Coordinator::abandoned_by(MemberId id, const std::string& kernel) const {
  for (const auto& partners : members_.at(id).launches) {
    for (const MemberId other : partners->departed) {
      if (partners->kernel == kernel && members_.at(other).ended) return other;
    }
  }
  return std::nullopt;
}

}  // namespace prof
