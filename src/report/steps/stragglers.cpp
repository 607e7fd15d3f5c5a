#include "report/steps/stragglers.h"

#include <cmath>
#include <functional>
#include <set>

#include "metrics/statistics.h"

namespace prof {
namespace {

/// Healthy GPUs of one model differ by a percent or two.
constexpr double kLeastShareOfStep = 0.03;
constexpr double kLeastComputeNs = 50e3;
/// A busy host's scheduler can delay a launch by this much.
constexpr double kLeastIdleNs = 500e3;
constexpr size_t kLeastLateSteps = 3;

/// One kind of time in each step of a rank, at the scale of the job's step.
struct Series {
  explicit Series(std::vector<double> values = {0})
      : steps(std::move(values)),
        typical(median(steps)),
        lower_quartile(quantile(steps, 0.25)),
        deviation((quantile(steps, 0.75) - lower_quartile) / 1.35) {}

  std::vector<double> steps;
  double typical;
  double lower_quartile;
  double deviation;  ///< This estimates the standard deviation from the quartiles, so that outliers do not count.
};

/// The times of a rank that communicates.
struct RankSeries {
  size_t rank = 0;
  bool in_step_with_job = false;
  Series own;
  Series compute;
  Series idle;
};

/// What is usual for one kind of time, over all ranks.
struct Norm {
  double typical = 0;
  double deviation = 0;

  /// Returns four standard errors of the series' median, which is 1.25 times as uncertain as a mean.
  double chance(const Series& series) const {
    return 4 * 1.25 * std::max(deviation, series.deviation) / std::sqrt(static_cast<double>(series.steps.size()));
  }
};

/// Looks for each kind of delay. It leaves out the ranks that do not communicate, or have only one step.
class StragglerSearch {
 public:
  StragglerSearch(std::span<const RankSteps> ranks, const Waiting& waiting, double step_ns, double least_ns)
      : ranks_(ranks), waiting_(waiting), step_ns_(step_ns), least_ns_(least_ns) {
    for (size_t rank = 0; rank < ranks.size(); ++rank) {
      if (!ranks[rank].exchanges.empty() && ranks[rank].steps.size() >= 2) series_.push_back(series_of(rank));
    }
  }

  bool has_peers() const { return series_.size() >= 2; }

  /// Finds the ranks whose compute or idle time is longer than usual in most steps.
  void steady(Series RankSeries::*part, std::vector<StepFinding>& findings) const {
    const Norm norm = norm_of(part);
    const Norm own = norm_of(&RankSeries::own);
    std::vector<const RankSeries*> late;
    std::vector<size_t> punctual;
    for (const RankSeries& each : series_) {
      const Series& times = each.*part;
      // More compute in place of idle time, as where the host sets the pace, delays nobody.
      const bool is_late = times.typical - norm.typical >= std::max(least_ns_, norm.chance(times)) &&
                           times.lower_quartile - norm.typical >= least_ns_ / 2 && most_excess(each, own) >= least_ns_;
      is_late ? late.push_back(&each) : punctual.push_back(each.rank);
    }
    std::ranges::stable_sort(late, std::greater(), [&](const RankSeries* each) { return (each->*part).typical; });
    // The ranks come in groups, such as a heavy stage and a slow GPU within it. A clear gap lies between two groups.
    const auto is_gap_before = [&](size_t index) {
      const Series& next = late[index]->*part;
      return (late[index - 1]->*part).typical - next.typical >= std::max(least_ns_, norm.chance(next));
    };
    for (size_t first = 0, end = 1, groups = 0; first < late.size() && groups < kMostGroups; first = end++, ++groups) {
      while (end < late.size() && !is_gap_before(end)) ++end;
      std::vector<size_t> others = punctual;
      for (const RankSeries* each : std::span(late).subspan(end)) others.push_back(each->rank);
      if (auto finding = finding_for(std::span(late).subspan(first, end - first), others, part, own))
        findings.push_back(std::move(*finding));
    }
  }

  /// Finds a rank that stalls in some steps, far more than any other does.
  std::optional<StepFinding> occasional() const {
    const Norm norm = norm_of(&RankSeries::own);
    const double stall_ns = std::max({3 * least_ns_, 4 * kLeastIdleNs, 4 * norm.deviation});
    const RankSeries* worst = nullptr;
    std::vector<StepTimes> worst_steps;
    double most_ns = 0;
    double second_ns = 0;
    for (const RankSeries& each : series_) {
      const double base_ns = std::max(norm.typical, each.own.lower_quartile);
      std::vector<StepTimes> stalled;
      double mean_ns = 0;
      for (size_t step = 0; step < each.own.steps.size(); ++step) {
        if (each.own.steps[step] - base_ns < stall_ns) continue;
        stalled.push_back(ranks_[each.rank].steps[step]);
        mean_ns += (each.own.steps[step] - base_ns) / static_cast<double>(each.own.steps.size());
      }
      second_ns = std::max(second_ns, std::min(mean_ns, most_ns));
      if (mean_ns <= most_ns) continue;
      worst = &each;
      worst_steps = std::move(stalled);
      most_ns = mean_ns;
    }
    if (worst == nullptr || !worst->in_step_with_job || worst_steps.size() < kLeastLateSteps || most_ns < 4 * second_ns)
      return std::nullopt;
    // Here the rank is compared with its own quick steps.
    const RankSteps& rank = ranks_[worst->rank];
    RankSteps quick;
    for (size_t step = 0; step < rank.steps.size(); ++step) {
      if (worst->own.steps[step] <= worst->own.typical) quick.steps.push_back(rank.steps[step]);
    }
    const RankSteps stalled{.steps = worst_steps};
    StepFinding finding{.ranks = {worst->rank}, .comparison = {.peer = worst->rank}, .late_steps = worst_steps.size()};
    PeerComparison& comparison = finding.comparison;
    comparison.more_compute_ns = stalled.typical(&StepTimes::compute) - quick.typical(&StepTimes::compute);
    comparison.more_idle_ns = stalled.typical(&StepTimes::idle) - quick.typical(&StepTimes::idle);
    if (comparison.more_idle_ns > comparison.more_compute_ns) comparison.cause = cause_of_idling(worst_steps, quick);
    return confirm(finding, most_ns) ? std::optional(finding) : std::nullopt;
  }

  /// Measures how far each step's slowest rank is behind the median one, apart from what is the same in every step.
  std::optional<MovingDelay> moving() const {
    struct Departure {
      double ns = 0;
      double compute_ns = 0;
      size_t rank = 0;
    };
    std::map<uint64_t, std::vector<Departure>> by_step;
    for (const RankSeries& each : series_) {
      if (!each.in_step_with_job) continue;
      for (const StepTimes& step : ranks_[each.rank].steps)
        by_step[step.number].push_back({step.own() - each.own.typical, step.compute - each.compute.typical, each.rank});
    }
    std::vector<double> delays;
    std::set<size_t> slowest;
    size_t computing = 0;
    for (auto& [number, departures] : by_step) {
      if (departures.size() < 2) continue;
      std::ranges::sort(departures, {}, &Departure::ns);
      const Departure& middle = departures[(departures.size() - 1) / 2];
      const Departure& last = departures.back();
      delays.push_back(last.ns - middle.ns);
      slowest.insert(last.rank);
      computing += 2 * (last.compute_ns - middle.compute_ns) >= delays.back() ? 1U : 0U;
    }
    if (delays.size() < kLeastLateSteps || slowest.size() < 2) return std::nullopt;
    const double mean_wait_ns = waiting_.total / static_cast<double>(series_.size()) * step_ns_;
    const MovingDelay delay{std::min(median(delays), 2 * mean_wait_ns), 2 * computing > delays.size(), slowest.size()};
    const double least_ns = std::max(2 * least_ns_, delay.is_compute ? 0 : 2 * kLeastIdleNs);
    return delay.cost_ns >= least_ns ? std::optional(delay) : std::nullopt;
  }

  /// Finds a rank that computes for longer while the others idle, as they do if they wait for it on the CPU.
  std::optional<UnseenWait> unseen() const {
    const RankSeries& busiest =
        *std::ranges::max_element(series_, {}, [](const RankSeries& each) { return each.compute.typical; });
    const double more_ns = busiest.compute.typical - norm_of(&RankSeries::compute).typical;
    const double others_idle_ns = quantile(of_all(&RankSeries::idle, &Series::typical), 0.75) - busiest.idle.typical;
    if (more_ns < std::max(3 * least_ns_, kLeastIdleNs) || others_idle_ns < more_ns / 2) return std::nullopt;
    return UnseenWait{busiest.rank, more_ns};
  }

 private:
  static constexpr size_t kMostGroups = 4;

  RankSeries series_of(size_t index) const {
    const RankSteps& rank = ranks_[index];
    const bool in_step = rank.likeness != Likeness::kNoStep && step_scale(rank, step_ns_) == 1;
    const auto series = [&](auto time) {
      std::vector<double> values;
      values.reserve(rank.steps.size());
      for (const StepTimes& step : rank.steps)
        values.push_back(std::invoke(time, step) * (in_step ? 1 : step_ns_ / step.duration));
      return Series(std::move(values));
    };
    return {index, in_step, series(&StepTimes::own), series(&StepTimes::compute), series(&StepTimes::idle)};
  }

  std::vector<double> of_all(Series RankSeries::*part, double Series::*field) const {
    std::vector<double> values;
    values.reserve(series_.size());
    for (const RankSeries& each : series_) values.push_back(each.*part.*field);
    return values;
  }

  /// Takes the median over the ranks that do not stand out, so that up to half of all can be late.
  Norm norm_of(Series RankSeries::*part) const {
    const double deviation = lower_median(of_all(part, &Series::deviation));
    std::vector<double> typical = of_all(part, &Series::typical);
    const double middle = lower_median(typical);
    std::erase_if(typical, [&](double ns) { return std::abs(ns - middle) >= std::max(least_ns_, deviation); });
    return {lower_median(std::move(typical)), deviation};
  }

  /// Returns the most by which a rank's own time can exceed the usual, given how it varies.
  static double most_excess(const RankSeries& each, const Norm& own) {
    return each.own.typical - own.typical + own.chance(each.own);
  }

  /// Compares a group of ranks with the others in one `part` of their own time, the worst rank first.
  std::optional<StepFinding> finding_for(std::span<const RankSeries* const> group, const std::vector<size_t>& others,
                                         Series RankSeries::*part, const Norm& own) const {
    const bool idles = part == &RankSeries::idle;
    StepFinding finding{.comparison = compare_with_peer(ranks_, group[0]->rank, others, step_ns_, idles)};
    PeerComparison& found = finding.comparison;
    const double peer_ns = (group[0]->*part).typical - (idles ? found.more_idle_ns : found.more_compute_ns);
    std::vector<double> excesses;
    for (const RankSeries* each : group) {
      finding.ranks.push_back(each->rank);
      excesses.push_back(std::min(most_excess(*each, own), (each->*part).typical - peer_ns));
    }
    if (!idles && !found.instruction_ratio && is_whole_stage(finding.ranks, others)) found.cause = Cause::kHeavyStage;
    return confirm(finding, median(excesses)) ? std::optional(finding) : std::nullopt;
  }

  /// Several GPUs that make up exactly the first or the last stage of a pipeline are not all slow by chance.
  bool is_whole_stage(const std::vector<size_t>& late, const std::vector<size_t>& others) const {
    const unsigned role = pipeline_role(ranks_[late.front()]);
    const auto has_role = [&](size_t rank) { return pipeline_role(ranks_[rank]) == role; };
    const auto unaccused = static_cast<size_t>(std::ranges::count_if(others, has_role));
    return role != 0 && late.size() >= 2 && 4 * unaccused < late.size() && std::ranges::all_of(late, has_role);
  }

  /// Returns how much of the critical path of a step the finding's extra time can be.
  double critical_ns(const StepFinding& finding, const std::set<size_t>& accused) const {
    const CriticalShare share = critical_share(ranks_, waiting_, accused);
    const PeerComparison& found = finding.comparison;
    if (is_idling(found.cause)) return share.idle * step_ns_;
    // Where all kernels take longer, the extra time is spread evenly over them.
    const bool is_even = found.cause == Cause::kSlowerKernels && found.slowdown > 1;
    return share.compute * step_ns_ * (is_even ? 1 - 1 / found.slowdown : 1);
  }

  /// Fills in who waits for the finding's ranks. Returns false if their extra time keeps nobody waiting.
  bool confirm(StepFinding& finding, double excess_ns) const {
    const bool idles = is_idling(finding.comparison.cause);
    const std::set<size_t> accused(finding.ranks.begin(), finding.ranks.end());
    std::map<size_t, double> waits;
    double traced = 0;
    double passed_on = 0;
    for (const size_t rank : finding.ranks) {
      const Blame& blame = waiting_.blame[rank];
      traced += blame.traced;
      passed_on += blame.passed_on;
      for (const auto& [waiter, direct] : blame.waiters) {
        if (!accused.contains(waiter)) waits[waiter] += step_ns_ * (idles ? direct.idle : direct.compute);
      }
    }
    double longest_ns = 0;
    for (const auto& [waiter, wait_ns] : waits) longest_ns = std::max(longest_ns, wait_ns);
    finding.cost_ns = std::min({excess_ns, longest_ns, critical_ns(finding, accused)});
    if (finding.cost_ns < std::max(least_ns_, idles ? kLeastIdleNs : 0) || traced <= 0) return false;
    finding.share_of_waiting = std::min(traced / waiting_.total, 1.0);
    finding.passed_on = passed_on / traced;
    for (const auto& [waiter, wait_ns] : waits) {
      if (4 * wait_ns >= finding.cost_ns) finding.waiters.push_back(waiter);
    }
    const auto& late_at = waiting_.blame[finding.ranks.front()].late_at;
    const auto most = std::ranges::max_element(late_at, {}, [](const auto& entry) { return entry.second; });
    if (most != late_at.end()) finding.late_at = most->first;
    return true;
  }

  std::span<const RankSteps> ranks_;
  const Waiting& waiting_;
  double step_ns_;
  double least_ns_;
  std::vector<RankSeries> series_;
};

}  // namespace

Stragglers find_stragglers(std::span<const RankSteps> ranks, const Waiting& waiting, double job_step_ns,
                           size_t most_on_a_gpu) {
  const double turns_ns = most_on_a_gpu > 1 ? kTurnNs * static_cast<double>(most_on_a_gpu) : 0;
  Stragglers found{.least_ns = std::max({kLeastShareOfStep * job_step_ns, kLeastComputeNs, turns_ns})};
  const StragglerSearch search(ranks, waiting, job_step_ns, found.least_ns);
  if (!search.has_peers()) return found;
  search.steady(&RankSeries::compute, found.findings);
  search.steady(&RankSeries::idle, found.findings);
  found.unseen = search.unseen();
  if (auto stalls = search.occasional()) {
    const auto is_known = [&](const StepFinding& other) {
      return std::ranges::count(other.ranks, stalls->ranks[0]) > 0;
    };
    if (std::ranges::none_of(found.findings, is_known)) found.findings.push_back(std::move(*stalls));
  }
  if (std::ranges::none_of(found.findings, [](const StepFinding& each) { return each.late_steps.has_value(); }))
    found.moving = search.moving();
  std::ranges::stable_sort(found.findings, std::greater(), &StepFinding::cost_ns);
  // Next to a far larger delay, a small one may be a mere effect of it, through a wait that no collective shows.
  while (!found.findings.empty() && 5 * found.findings.back().cost_ns < found.findings[0].cost_ns)
    found.findings.pop_back();
  // A kernel's duration on a shared GPU includes the other processes' turns, so it says nothing about the GPU.
  for (StepFinding& finding : found.findings) {
    if (most_on_a_gpu > 1 && finding.comparison.cause == Cause::kSlowerKernels)
      finding.comparison.cause = Cause::kLongerCompute;
  }
  return found;
}

}  // namespace prof
