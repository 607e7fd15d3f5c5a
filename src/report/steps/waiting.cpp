#include "report/steps/waiting.h"

#include <functional>

namespace prof {
namespace {

/// How long one kernel that communicates waited for its peers.
struct KernelWait {
  float wait_ns = 0;
  uint32_t previous = GpuEvent::kNone;  ///< This is Attendee::previous, on the channel of `late`.
  Attendee late;                        ///< This is the kernel that it waited for longest.
  bool matched = false;
  bool lacks_peers = false;     ///< Fewer ranks were traced than took part.
  bool may_lack_peers = false;  ///< That is so, or it is not known how many took part.
};

/// A row of numbers, of which a whole range can be raised at once. It is a Fenwick tree of their differences.
class RangeSums {
 public:
  explicit RangeSums(size_t size) : tree_(size + 1) {}

  void raise(size_t first, size_t end, double amount) {
    raise_from(first, amount);
    raise_from(end, -amount);
  }
  double at(size_t index) const {
    double sum = 0;
    for (size_t node = index + 1; node > 0; node &= node - 1) sum += tree_[node];
    return std::max(sum, 0.0);
  }

 private:
  void raise_from(size_t index, double amount) {
    for (size_t node = index + 1; node < tree_.size(); node += node & (~node + 1)) tree_[node] += amount;
  }

  std::vector<double> tree_;
};

/// The waits of one rank.
struct RankWaits {
  explicit RankWaits(const RankSteps& rank)
      : kernels(rank.exchanges.size()), caused(rank.exchanges.size()), steady_ns(rank.steady_ns()) {}

  /// Returns the part of a kernel's wait in which the GPU had nothing else to do.
  double exposed(size_t exchange) const { return waited_before[exchange + 1] - waited_before[exchange]; }

  std::vector<KernelWait> kernels;
  std::vector<double> waited_before;  ///< This is the sum of `exposed` over the kernels before each one.
  RangeSums caused;  ///< Each nanosecond of a kernel's wait has made other ranks wait this much later on.
  double steady_ns;
};

/// How a rank spent the time between two of its kernels.
struct Interval {
  size_t first = 0;  ///< This is the first kernel after the earlier one.
  double compute = 0;
  double idle = 0;
  double waited = 0;
};

Interval interval_before(const RankSteps& rank, const RankWaits& rank_waits, uint32_t exchange, uint32_t previous) {
  const Exchange& from = rank.exchanges[previous];
  const Exchange& to = rank.exchanges[exchange];
  return {size_t{previous} + 1,
          static_cast<double>(std::max(to.compute_before_ns - from.compute_before_ns - from.hidden_ns, int64_t{0})),
          static_cast<double>(to.idle_before_ns - from.idle_before_ns),
          rank_waits.waited_before[exchange] - rank_waits.waited_before[previous + 1]};
}

void note_meeting(std::span<const RankSteps> ranks, std::span<const Attendee> meeting, uint32_t members,
                  std::vector<RankWaits>& all_waits) {
  const bool whole = meeting.size() == members;
  const auto kernel = [&](const Attendee& each) -> const Exchange& {
    return ranks[each.rank].exchanges[each.exchange];
  };
  const auto duration = [&](const Attendee& each) { return kernel(each).end_ns - kernel(each).start_ns; };
  // Separate runs have separate clocks. But the last to come is also the one whose kernel is shortest.
  const bool one_clock = std::ranges::all_of(
      meeting, [&](const Attendee& each) { return ranks[each.rank].owner.run == ranks[meeting[0].rank].owner.run; });
  const Attendee& last = *std::ranges::max_element(
      meeting, {}, [&](const Attendee& each) { return one_clock ? kernel(each).start_ns : -duration(each); });
  for (const Attendee& each : meeting) {
    KernelWait& kernel_wait = all_waits[each.rank].kernels[each.exchange];
    kernel_wait.matched = kernel_wait.matched || whole || meeting.size() > 1;
    kernel_wait.may_lack_peers = kernel_wait.may_lack_peers || !whole;
    kernel_wait.lacks_peers = kernel_wait.lacks_peers || meeting.size() < members;
    // Each measure alone can be too high: the starts by the clocks' error, and the durations by a shared GPU's turns.
    // The durations say nothing, though, if the late kernel went on to wait for a peer on another channel.
    const int64_t by_durations = duration(each) - duration(last);
    const int64_t by_starts = kernel(last).start_ns - kernel(each).start_ns;
    int64_t wait_ns = one_clock ? std::min(by_starts, by_durations) : by_durations;
    if (one_clock && kernel(last).link_count > 1 && by_starts <= duration(each)) wait_ns = by_starts;
    if (static_cast<float>(wait_ns) <= kernel_wait.wait_ns) continue;
    kernel_wait.wait_ns = static_cast<float>(wait_ns);
    kernel_wait.previous = each.previous;
    kernel_wait.late = last;
  }
}

/// Fills in what the rank's own page shows, and the sums of its waits.
void sum_up(RankSteps& rank, RankWaits& rank_waits, Waiting& waiting) {
  std::vector<std::vector<float>> transfers(rank.works.size());
  std::vector<double> waited(rank.steps.size());
  std::vector<double> unmatched(rank.steps.size());
  rank_waits.waited_before = {0};
  for (size_t i = 0; i < rank.exchanges.size(); ++i) {
    const Exchange& exchange = rank.exchanges[i];
    const KernelWait& kernel_wait = rank_waits.kernels[i];
    const auto duration = static_cast<double>(exchange.end_ns - exchange.start_ns);
    const auto hidden = static_cast<double>(exchange.hidden_ns);
    const double exposed = std::max(kernel_wait.wait_ns - hidden, 0.0);
    rank_waits.waited_before.push_back(rank_waits.waited_before.back() + exposed);
    if (exchange.step == GpuEvent::kNone) continue;
    ++waiting.exchanges;
    waiting.matched += kernel_wait.matched ? 1 : 0;
    waited[exchange.step] += exposed;
    waiting.lacking_peers += kernel_wait.matched && kernel_wait.lacks_peers ? 1 : 0;
    if (!kernel_wait.matched || kernel_wait.lacks_peers) unmatched[exchange.step] += duration - hidden;
    if (kernel_wait.matched && !kernel_wait.may_lack_peers)
      transfers[exchange.work].push_back(static_cast<float>(duration - kernel_wait.wait_ns));
  }
  for (size_t i = 0; i < rank.steps.size(); ++i) {
    StepTimes& step = rank.steps[i];
    if (20 * unmatched[i] <= step.exposed) step.waiting = std::min(waited[i], step.exposed);
  }
  for (size_t i = 0; i < rank.works.size(); ++i) rank.works[i].transfer = executions_of(std::move(transfers[i]));
}

struct Wait {
  int64_t ended_ns = 0;
  uint32_t rank = 0;
  uint32_t exchange = 0;
};

void trace_back(const Wait& wait, std::span<const RankSteps> ranks, std::vector<RankWaits>& all_waits,
                Waiting& waiting) {
  const RankWaits& rank_waits = all_waits[wait.rank];
  const KernelWait& kernel_wait = rank_waits.kernels[wait.exchange];
  const Attendee& late = kernel_wait.late;
  if (kernel_wait.previous == GpuEvent::kNone || late.previous == GpuEvent::kNone) return;
  const double wait_ns = rank_waits.exposed(wait.exchange);
  const bool in_step = ranks[wait.rank].exchanges[wait.exchange].step != GpuEvent::kNone;
  const double own = in_step ? wait_ns / rank_waits.steady_ns : 0;
  const double inherited = wait_ns * rank_waits.caused.at(wait.exchange);
  waiting.total += own;

  const Interval ours = interval_before(ranks[wait.rank], rank_waits, wait.exchange, kernel_wait.previous);
  const Interval theirs = interval_before(ranks[late.rank], all_waits[late.rank], late.exchange, late.previous);
  const double compute = std::max(theirs.compute - ours.compute, 0.0);
  const double idle = std::max(theirs.idle - ours.idle, 0.0);
  const double waited = std::max(theirs.waited - ours.waited, 0.0);
  if (compute + idle + waited <= 0) return;
  const double direct = (compute + idle) / (compute + idle + waited);
  if (waited > 0)
    all_waits[late.rank].caused.raise(theirs.first, late.exchange, (own + inherited) * (1 - direct) / theirs.waited);

  Blame& blame = waiting.blame[late.rank];
  blame.traced += (own + inherited) * direct;
  blame.passed_on += inherited * direct;
  if (!in_step || direct == 0) return;
  blame.late_at[ranks[late.rank].exchanges[late.exchange].work] += own * direct;
  Blame::Direct& waiter = blame.waiters[wait.rank];
  waiter.compute += std::min(wait_ns, compute) / rank_waits.steady_ns;
  waiter.idle += std::min(wait_ns, idle) / rank_waits.steady_ns;
}

}  // namespace

Waiting follow_waiting(std::span<RankSteps> ranks) {
  std::vector<RankWaits> all_waits(ranks.begin(), ranks.end());
  for_each_meeting(ranks, [&](std::span<const Attendee> meeting, uint32_t members) {
    note_meeting(ranks, meeting, members, all_waits);
  });
  Waiting waiting{.holdups = std::vector<std::vector<Holdup>>(ranks.size()), .blame = std::vector<Blame>(ranks.size())};
  std::vector<Wait> waits;
  for (uint32_t rank = 0; rank < ranks.size(); ++rank) {
    sum_up(ranks[rank], all_waits[rank], waiting);
    for (uint32_t i = 0; i < ranks[rank].exchanges.size(); ++i) {
      if (all_waits[rank].exposed(i) <= 0) continue;
      const KernelWait& kernel_wait = all_waits[rank].kernels[i];
      waits.push_back({ranks[rank].exchanges[i].start_ns + static_cast<int64_t>(kernel_wait.wait_ns), rank, i});
      waiting.holdups[rank].push_back({i, kernel_wait.late, waits.back().ended_ns});
    }
  }
  // Going backwards in time, all that a wait has caused is known when its turn comes.
  std::ranges::sort(waits, std::greater(), &Wait::ended_ns);
  for (const Wait& wait : waits) trace_back(wait, ranks, all_waits, waiting);
  return waiting;
}

CriticalShare critical_share(std::span<const RankSteps> ranks, const Waiting& waiting,
                             const std::set<size_t>& accused) {
  // The walk goes back in time from the end of an accused rank's steps, and changes ranks wherever one waited. Within a
  // step it has joined the critical path, so only what lies before that counts.
  size_t rank = *accused.begin();
  const std::vector<StepTimes>& steps = ranks[rank].steps;
  const auto last = std::ranges::partition_point(ranks[rank].exchanges, [&](const Exchange& each) {
    return each.start_ns < steps.back().start_ns + static_cast<int64_t>(steps.back().duration);
  });
  if (last == ranks[rank].exchanges.begin()) return {};
  auto at = static_cast<uint32_t>(last - ranks[rank].exchanges.begin() - 1);
  double lead_in_ns = steps.size() > 2 ? steps.back().duration : 0;
  std::vector<uint32_t> visited_from(ranks.size(), GpuEvent::kNone);  // With this, even a damaged trace has no loops.
  CriticalShare sums;
  double path_ns = 0;
  while (at > 0 && at < visited_from[rank]) {
    visited_from[rank] = at;
    const Exchange& to = ranks[rank].exchanges[at];
    const Exchange& from = ranks[rank].exchanges[--at];
    const auto holdup = std::ranges::lower_bound(waiting.holdups[rank], at, {}, &Holdup::exchange);
    const bool waited =
        holdup != waiting.holdups[rank].end() && holdup->exchange == at && holdup->ended_ns <= to.start_ns;
    const auto stretch_ns = static_cast<double>(to.start_ns - (waited ? holdup->ended_ns : from.start_ns));
    if (lead_in_ns > 0) {
      lead_in_ns -= stretch_ns;
    } else if (to.step != GpuEvent::kNone && from.step != GpuEvent::kNone) {
      path_ns += stretch_ns;
      if (accused.contains(rank)) {
        sums.compute += static_cast<double>(to.compute_before_ns - from.compute_before_ns);
        sums.idle += static_cast<double>(to.idle_before_ns - from.idle_before_ns);
      }
    }
    if (!waited || holdup->late.exchange >= visited_from[holdup->late.rank]) continue;
    rank = holdup->late.rank;
    at = holdup->late.exchange;
  }
  return path_ns > 0 ? CriticalShare{sums.compute / path_ns, sums.idle / path_ns} : CriticalShare{1, 1};
}

}  // namespace prof
