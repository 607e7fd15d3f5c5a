#include "lockstep/lineups.h"

#include <algorithm>

namespace prof {
namespace {

/// A kernel may be waiting for what a rank in its line-up would launch next.
constexpr int kMostTimeouts = 3;
constexpr int64_t kLongestLeadNs = 5'000'000;

}  // namespace

uint64_t Lineups::begin(const std::string& topic, Absentees members, Instant now) {
  // A rank that comes to a forgotten one goes on at once.
  const auto is_unreached = [&](const Lineup& lineup) {
    return lineup.tickets.empty() && now > lineup.since + longest_;
  };
  while (!lineups_.empty() && is_unreached(lineups_.begin()->second)) lineups_.erase(lineups_.begin());
  if (timeouts_.contains(topic) && timeouts_.at(topic) >= kMostTimeouts) return 0;
  lineups_[++last_id_] = {.topic = topic, .missing = std::move(members), .since = now};
  return last_id_;
}

void Lineups::arrive(MemberId id, uint64_t ticket, const Arrival& arrival, Instant now, Output& output) {
  const auto found = lineups_.find(arrival.lineup);
  if (found == lineups_.end() || !found->second.missing.strike(id)) {
    output.emplace_back(id, Release{ticket});
    return;
  }
  Lineup& lineup = found->second;
  if (lineup.tickets.empty()) lineup.since = now;
  lineup.tickets.emplace_back(id, ticket);
  lineup.lead_ns = std::max(lineup.lead_ns, arrival.lead_ns);
  if (!lineup.missing.empty()) return;
  open(lineup, now, output);
  lineups_.erase(found);
}

void Lineups::leave(MemberId id, Instant now, Output& output) {
  for (auto& [number, lineup] : lineups_) {
    // Later, the answer could reach a new process of that rank.
    auto& tickets = lineup.tickets;
    const auto held = std::find_if(tickets.begin(), tickets.end(), [&](const auto& each) { return each.first == id; });
    if (held != tickets.end()) {
      output.emplace_back(id, Release{held->second});
      tickets.erase(held);
    }
    lineup.missing.strike(id);
    if (lineup.missing.empty()) open(lineup, now, output);
  }
  std::erase_if(lineups_, [](const auto& entry) { return entry.second.missing.empty(); });
}

Instant Lineups::deadline(const Lineup& lineup, const BusyAt& busy_at) const {
  if (lineup.tickets.empty()) return Instant::max();
  Instant from = lineup.since;
  for (const MemberId id : lineup.missing.list()) from = std::max(from, busy_at(id));
  return std::min(lineup.since + longest_, from + patience_);
}

std::optional<Instant> Lineups::next_deadline(const BusyAt& busy_at) const {
  Instant next = Instant::max();
  for (const auto& [id, lineup] : lineups_) next = std::min(next, deadline(lineup, busy_at));
  return next != Instant::max() ? std::optional(next) : std::nullopt;
}

void Lineups::tick(Instant now, const BusyAt& busy_at, Output& output) {
  std::erase_if(lineups_, [&](const auto& entry) {
    if (now < deadline(entry.second, busy_at)) return false;
    ++timeouts_[entry.second.topic];
    open(entry.second, now, output);
    return true;
  });
}

void Lineups::schedule(Release& release, int64_t lead_ns, Instant now) {
  release.lead_ns = std::clamp<int64_t>(lead_ns, 1, kLongestLeadNs);
  release.at_ns = to_nanoseconds(now) + release.lead_ns;
}

void Lineups::open(const Lineup& lineup, Instant now, Output& output) {
  Release release;
  if (lineup.missing.empty()) schedule(release, lineup.lead_ns, now);
  if (output.empty()) output.reserve(lineup.tickets.size());
  for (const auto& [id, ticket] : lineup.tickets) {
    release.ticket = ticket;
    output.emplace_back(id, release);
  }
}

}  // namespace prof
