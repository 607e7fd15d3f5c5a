#include "lockstep/standby/start_finder.h"

#include <algorithm>

namespace prof {
namespace {

using Hold = StartReport::Hold;

/// Ranks whose counts of every kernel are further apart than this do not keep in step with each other.
constexpr uint64_t kWidestAnchorSpread = 64;
/// No rank ever reaches this anchor, and so only a cudaProfilerStart or an NCCL call holds it.
constexpr KernelCount kNoKernel{0, UINT64_MAX};

}  // namespace

StartFinder::StartFinder(const std::set<AgentAddress>& ranks, Rules rules)
    : rules_(rules), has_chosen_anchor_(rules.is_marked) {
  for (const AgentAddress address : ranks) ranks_[address];
  if (rules.is_marked) anchor_ = kNoKernel;
}

void StartFinder::add(AgentAddress from, StartReport report, Instant now) {
  const auto found = ranks_.find(from);
  if (found == ranks_.end()) return;
  tally_.add(report.position.calls);
  if (report.hold != Hold::kNone && !first_hold_) first_hold_ = now;
  if (anchor_ && report.hold == Hold::kKernel && report.next.kernel == anchor_->kernel)
    anchor_->launches = std::max(anchor_->launches, report.next.launches);
  const bool needs_anchor = !report.kernels.empty();
  found->second = {std::move(report), now, needs_anchor};
}

void StartFinder::choose_anchor() {
  struct Range {
    uint64_t least = UINT64_MAX;
    uint64_t most = 0;
    size_t ranks = 0;
  };
  has_chosen_anchor_ = true;
  std::map<uint64_t, Range> ranges;
  size_t voters = 0;
  for (const auto& [address, rank] : ranks_) {
    if (!rank.needs_anchor || !rank.report) continue;
    ++voters;
    for (const auto& [kernel, launches] : rank.report->kernels) {
      Range& range = ranges[kernel];
      range = {std::min(range.least, launches), std::max(range.most, launches), range.ranks + 1};
    }
  }
  // Of kernels that are equally good, the rarest marks the step best.
  std::pair<uint64_t, uint64_t> best{kWidestAnchorSpread + 1, 0};
  for (const auto& [kernel, range] : ranges) {
    const std::pair score{range.most - range.least, range.most};
    if (voters < 2 || range.ranks < voters || score >= best) continue;
    best = score;
    anchor_ = {kernel, range.most};
  }
}

bool StartFinder::is_idle(const Rank& rank, Instant now) const {
  return rank.report &&
         rank.report->position.quiet_s + to_seconds(now - rank.reported_at) >= to_seconds(rules_.idle_after);
}

std::optional<StartFinder::Outcome> StartFinder::review(Instant now) {
  if (!first_hold_) return std::nullopt;
  const bool is_overdue = now >= *first_hold_ + rules_.longest_hold;
  const auto has_reported = [](const auto& each) { return each.second.report.has_value(); };
  if (!has_chosen_anchor_ && std::ranges::all_of(ranks_, has_reported)) choose_anchor();

  Outcome outcome;
  bool is_waiting = false;
  for (auto& [address, rank] : ranks_) {
    StartOrder order{.anchor = anchor_};
    if (rank.report && (rank.hold() != Hold::kProfilerStart || rules_.is_gated)) {
      for (const CallTally::Lag& lag : tally_.lags(rank.report->position.calls))
        order.targets.emplace_back(lag.own).calls = lag.lead;
    }
    const bool is_astray = rank.hold() == Hold::kKernel && anchor_ && rank.report && rank.report->next != *anchor_;
    const bool is_behind = !rank.report || !order.targets.empty() || is_astray;
    const bool is_coming = rank.hold() == Hold::kNone && !is_idle(rank, now);
    is_waiting = is_waiting || is_behind || is_coming;
    // A rank that is only slow to reach its next NCCL call still begins with the right counts.
    if (is_behind || (is_coming && rank.needs_anchor && anchor_)) outcome.missing.push_back(address);
    if (!is_behind || rank.hold() == Hold::kNone || !rank.report || is_overdue) continue;
    rank.report->hold = Hold::kNone;
    rank.report->position.quiet_s = 0;
    rank.reported_at = now;
    orders_.emplace_back(address, std::move(order));
  }
  if (is_waiting && !is_overdue) return std::nullopt;
  const auto any_at = [&](Hold hold) {
    return std::ranges::any_of(ranks_, [&](const auto& each) { return each.second.hold() == hold; });
  };
  outcome.is_staggered = any_at(Hold::kProfilerStart) && any_at(Hold::kNcclCall);
  return outcome;
}

}  // namespace prof
