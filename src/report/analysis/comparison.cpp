#include "report/analysis/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "metrics/statistics.h"
#include "report/analysis/kernel_view.h"
#include "report/analysis/lateness.h"
#include "report/analysis/run_figures.h"
#include "report/analysis/trace_view.h"
#include "report/steps/step_verdict.h"

// docs/reports.md explains this file's thresholds to users.
namespace prof {
namespace {

// Clocks and temperatures differ between two runs by more than either run shows, so the noise is at least this much.
constexpr double kLeastStepNoise = 0.01;
constexpr double kLeastWorkNoise = 0.02;
constexpr double kLeastNoisePoints = 1;  ///< This is for a metric that is itself a percentage.
/// A change of less than this share of the whole is not worth a line, however sure it is.
constexpr double kLeastShareOfWhole = 0.001;

Change change_between(const Noisy& before, const Noisy& now, double least_noise) {
  return {before.value, now.value, std::max(std::hypot(before.noise, now.noise), least_noise)};
}

Noisy median_with_noise(const std::vector<double>& values) { return {median(values), noise_of_median(values)}; }

using StepPart = std::function<std::optional<double>(const StepTimes&)>;

/// Returns the mean over the ranks of the part's median over the steps, or nothing if a rank does not know it.
std::optional<Noisy> on_average_rank(const JobSteps& job, const StepPart& part) {
  Noisy sum;
  double ranks = 0;
  for (const RankSteps& rank : job.ranks) {
    if (rank.likeness == Likeness::kNoStep) continue;
    std::vector<double> values;
    for (const StepTimes& step : rank.steps) {
      if (const auto value = part(step)) values.push_back(*value);
    }
    if (2 * values.size() <= rank.steps.size()) return std::nullopt;
    // The ranks run in step, so their noise does not average out.
    const Noisy own = median_with_noise(values);
    sum = {sum.value + own.value, sum.noise + own.noise};
    ++ranks;
  }
  return Noisy{sum.value / ranks, sum.noise / ranks};
}

std::vector<PartChange> compare_parts(const JobSteps& before, const JobSteps& now) {
  const std::tuple<const char*, int, StepPart> all[] = {{"Step", 0, &StepTimes::duration},
                                                        {"Compute", 1, &StepTimes::compute},
                                                        {"Exposed communication", 1, &StepTimes::exposed},
                                                        {"Waiting for ranks", 2, &StepTimes::waiting},
                                                        {"Idle", 1, &StepTimes::idle},
                                                        {"Waiting for the host", 2, &StepTimes::idle_for_host}};
  std::vector<PartChange> parts;
  for (const auto& [name, depth, part] : all) {
    const auto was = on_average_rank(before, part);
    const auto is = on_average_rank(now, part);
    if (!was || !is || (depth > 0 && was->value == 0 && is->value == 0)) continue;
    const double least = std::max(kLeastStepNoise * was->value, kLeastShareOfWhole * before.step_ns);
    parts.push_back({name, depth, change_between(*was, *is, least)});
  }
  // The steps page takes the median rank's step, and this has to be the same figure.
  parts.at(0).time_ns.before = before.step_ns;
  parts.at(0).time_ns.now = now.step_ns;
  return parts;
}

WorkChange compare_work(const WorkFigures& before, const WorkFigures& now) {
  WorkChange change{.communicates = before.communicates || now.communicates,
                    .calls = {before.calls, now.calls},
                    .time_ns = change_between(before.time_ns, now.time_ns, kLeastWorkNoise * before.time_ns.value)};
  if (!now.choices.empty() && !before.choices.empty() && now.choices != before.choices) {
    const auto list = [](const WorkFigures& work) { return join({work.choices.begin(), work.choices.end()}, " and "); };
    change.remark = fmt::format("NCCL chose {}; it was {}", list(now), list(before));
  }
  // Rates, shares of peak and cycles all vary with the duration. Counts do not.
  const double of_time = before.time_ns.value > 0 ? change.time_ns.noise / before.time_ns.value : 0;
  for (const MetricColumn& column : now.metrics.all()) {
    const MetricColumn* earlier = before.metrics.find(column.name);
    if (earlier == nullptr) continue;
    const Noisy was = median_with_noise(earlier->values);
    const auto has = [&](const char* part) { return column.name.find(part) != std::string::npos; };
    const bool follows_time = has("time_duration") || has("cycle") || has(".pct_of_peak") || has("per_second");
    const double least = std::max(std::max(kLeastWorkNoise, follows_time ? of_time : 0) * std::abs(was.value),
                                  column.unit == "%" ? kLeastNoisePoints : 0);
    change.metrics.push_back(
        {column.name, column.label, column.unit, change_between(was, median_with_noise(column.values), least)});
  }
  return change;
}

std::string detail_of(const WorkIdentity& work) {
  return work.shape + (work.shape.empty() || work.traffic.empty() ? "" : ", ") + work.traffic;
}

/// Returns the baseline's counterpart of each kind of work that has one.
std::map<WorkIdentity, WorkIdentity> pair_works(const FiguresByWork& before, const FiguresByWork& now) {
  // A change may well give a kernel another grid, other template arguments or another size, and NCCL another kernel.
  // So each of these leaves more out, and pairs two works if what is left is still unique in both reports.
  using Part = WorkIdentity (*)(const WorkIdentity&);
  constexpr Part kParts[] = {
      [](const WorkIdentity& work) { return work; },
      [](const WorkIdentity& work) {
        return WorkIdentity{work.family, work.traffic.empty() ? work.name : "", "", work.traffic};
      },
      [](const WorkIdentity& work) { return WorkIdentity{work.family}; }};
  std::map<WorkIdentity, WorkIdentity> pairs;
  for (const Part part : kParts) {
    std::map<WorkIdentity, std::pair<std::vector<WorkIdentity>, std::vector<WorkIdentity>>> groups;
    for (const auto& [work, figures] : before) groups[part(work)].first.push_back(work);
    for (const auto& [work, figures] : now) groups[part(work)].second.push_back(work);
    for (const auto& [key, group] : groups) {
      if (group.first.size() == 1 && group.second.size() == 1) pairs.emplace(group.second[0], group.first[0]);
    }
  }
  return pairs;
}

std::vector<WorkChange> compare_works(FiguresByWork before, const FiguresByWork& now) {
  std::vector<WorkChange> changes;
  const auto add = [&](const WorkIdentity& work, const WorkFigures& was, const WorkFigures& is,
                       WorkChange::Presence presence) -> WorkChange& {
    WorkChange& change = changes.emplace_back(compare_work(was, is));
    change.name = work.name;
    change.detail = detail_of(work);
    change.presence = presence;
    return change;
  };
  using enum WorkChange::Presence;
  const auto pairs = pair_works(before, now);
  for (const auto& [work, figures] : now) {
    const auto pair = pairs.find(work);
    if (pair == pairs.end()) {
      add(work, {}, figures, kNew);
      continue;
    }
    const WorkIdentity& earlier = pair->second;
    WorkChange& change = add(work, before.at(earlier), figures, kBoth);
    change.detail_before = trimmed((earlier.name != work.name ? earlier.name : "") + " " +
                                   (detail_of(earlier) != change.detail ? detail_of(earlier) : ""));
    before.erase(earlier);
  }
  for (const auto& [work, figures] : before) add(work, figures, {}, kGone);
  return changes;
}

/// Raises the noise to `least_ns`, and sorts the changes.
void rank_changes(std::vector<WorkChange>& changes, double least_ns) {
  for (WorkChange& change : changes) change.time_ns.noise = std::max(change.time_ns.noise, least_ns);
  std::ranges::stable_sort(changes, std::greater(), [](const WorkChange& change) {
    return std::pair(change.time_ns.is_real(), std::abs(change.time_ns.difference()));
  });
}

Change total_of(const std::vector<WorkChange>& changes, bool only_common) {
  Change total;
  for (const WorkChange& change : changes) {
    if (only_common && change.presence != WorkChange::Presence::kBoth) continue;
    total = {total.before + change.time_ns.before, total.now + change.time_ns.now,
             std::hypot(total.noise, change.time_ns.noise)};
  }
  total.noise = std::max(total.noise, kLeastWorkNoise * total.before);
  return total;
}

std::string describe_change(const char* subject, const Change& time) {
  const std::string start =
      fmt::format("{} went from {} to {}", subject, format_time(time.before), format_time(time.now));
  if (!time.is_real()) return fmt::format("{}, which is within the noise of {}.", start, format_time(time.noise));
  const auto percent = time.percent();
  return fmt::format("{}: {} {}{}.", start, format_time(std::abs(time.difference())),
                     time.difference() < 0 ? "less" : "more", percent ? fmt::format(" ({:+.1f}%)", *percent) : "");
}

std::string describe_late_rank(const JobSteps& job) {
  if (job.stragglers.findings.empty()) return "no rank is found to hold the others up";
  const StepFinding& worst = job.stragglers.findings.front();
  return fmt::format("rank {} holds the others up by about {} a step ({})",
                     job.ranks[worst.ranks.front()].owner.process.rank, format_time(worst.cost_ns),
                     kind_of(worst.comparison.cause));
}

void judge_steps(const JobSteps& before, const JobSteps& now, Comparison& comparison) {
  comparison.parts = compare_parts(before, now);
  comparison.verdict.push_back(describe_change("The step", comparison.parts.front().time_ns));
  if (!before.stragglers.findings.empty() || !now.stragglers.findings.empty()) {
    comparison.verdict.push_back(
        fmt::format("In the baseline {}. Now {}.", describe_late_rank(before), describe_late_rank(now)));
  }
  if (before.ranks.size() != now.ranks.size()) {
    comparison.remarks.push_back(fmt::format("The baseline has {} and this report {}, so a step may do other work.",
                                             counted(before.ranks.size(), "rank", "ranks"), now.ranks.size()));
  }
  const auto most_steps = [](const JobSteps& job) {
    return std::ranges::max_element(job.ranks, {}, [](const RankSteps& rank) { return rank.steps.size(); })
        ->steps.size();
  };
  if (const size_t steps = std::min(most_steps(before), most_steps(now)); steps < 5) {
    comparison.remarks.push_back(
        fmt::format("One trace has only {}, so its noise may be larger than shown.", counted(steps, "step", "steps")));
  }
  if (!before.sharing.ranks.empty() || !now.sharing.ranks.empty()) {
    comparison.remarks.emplace_back(
        "Ranks seem to share a GPU. A kernel's time then includes the others' turns, which move from run to run.");
  }
}

void compare_traces(Store& store, Store& baseline, Comparison& comparison) {
  const bool with_arguments = !store.has_unnamed_kernels() && !baseline.has_unnamed_kernels();
  const bool is_whole = !is_thinned_out(store) && !is_thinned_out(baseline);
  const TraceFigures before = is_whole ? figures_of_steps(baseline, with_arguments) : TraceFigures();
  const TraceFigures now = before.job.has_step ? figures_of_steps(store, with_arguments) : TraceFigures();
  if (now.job.has_step) {
    comparison.span = Comparison::Span::kStep;
    comparison.works = compare_works(before.works, now.works);
    judge_steps(before.job, now.job, comparison);
    return rank_changes(comparison.works, kLeastShareOfWhole * before.job.step_ns);
  }
  comparison.span = Comparison::Span::kTrace;
  comparison.works = compare_works(figures_of_trace(baseline, with_arguments), figures_of_trace(store, with_arguments));
  const Change total = total_of(comparison.works, false);
  comparison.verdict.push_back(describe_change("The traced work of all ranks", total));
  comparison.remarks.push_back(
      fmt::format("{}, so the times are sums over each trace, with any waiting. Their noise is not known, and is taken "
                  "as {:g}%.",
                  is_whole ? "One of the traces has no step" : "Filters have left work out", 100 * kLeastWorkNoise));
  rank_changes(comparison.works, kLeastShareOfWhole * total.before);
}

void judge_results(bool per_step, Comparison& comparison) {
  comparison.span = per_step ? Comparison::Span::kStep : Comparison::Span::kLaunch;
  std::ranges::copy_if(comparison.results, std::back_inserter(comparison.works),
                       [](const WorkChange& work) { return work.time_ns.before > 0 || work.time_ns.now > 0; });
  const Change total = total_of(comparison.works, !per_step);
  if (total.before == 0 || total.now == 0) {
    comparison.verdict.emplace_back("The reports have no timed kernel in common.");
    return;
  }
  comparison.verdict.push_back(describe_change(
      per_step ? "The measured kernels of a step" : "One launch of each kernel that both reports have", total));
  comparison.remarks.emplace_back(
      "Kernels are measured one at a time, with no idle time or overlap. Two traces compare the step itself.");
}

/// The kernels' times leave the waiting out, so a late rank that has come or gone gets a sentence of its own.
void judge_waiting_of_results(const FiguresByWork& before, const FiguresByWork& now, Comparison& comparison) {
  Change waiting;
  double calls = 0;
  for (const auto& [work, figures] : before) waiting.before += figures.waiting_ns;
  for (const auto& [work, figures] : now) {
    waiting.now += figures.waiting_ns;
    if (figures.communicates) calls += figures.calls;
  }
  // The hosts' schedulers delay each arrival by chance, and those delays add up as a random walk does.
  waiting.noise = std::max(Lateness::kLeastLatenessNs * std::sqrt(std::max(calls, 1.0)), 0.25 * waiting.before);
  if (waiting.is_real())
    comparison.verdict.push_back(describe_change("The average rank's waiting in collectives", waiting));
}

}  // namespace

Comparison compare_reports(Store& store, Store& baseline, const PageStyle& style) {
  Comparison comparison{.simulated = is_simulated(store) || is_simulated(baseline)};
  const bool has_traces = store.has_trace() && baseline.has_trace();
  const bool has_results = store.count() > 0 && baseline.count() > 0;
  comparison.compares_traces = has_traces;
  if (has_traces) compare_traces(store, baseline, comparison);
  if (has_results) {
    const bool per_step = LaunchCounts(store).is_per_step() && LaunchCounts(baseline).is_per_step();
    const FiguresByWork before = figures_of_results(baseline, style, per_step);
    const FiguresByWork now = figures_of_results(store, style, per_step);
    comparison.results = compare_works(before, now);
    rank_changes(comparison.results, per_step ? kLeastShareOfWhole * total_of(comparison.results, false).before : 0);
    if (!has_traces) {
      judge_results(per_step, comparison);
      judge_waiting_of_results(before, now, comparison);
    }
  }
  const std::vector<RunInfo> runs_before = baseline.runs();
  const std::vector<RunInfo> runs_now = store.runs();
  if (!runs_before.empty() && !runs_now.empty())
    comparison.commands = {runs_before.front().command, runs_now.front().command};
  if (!has_traces && !has_results) {
    comparison.verdict.emplace_back("Nothing can be compared: that takes two traces, or two reports with counters.");
  }
  comparison.changed_works = static_cast<size_t>(
      std::ranges::count_if(comparison.works, [](const WorkChange& change) { return change.time_ns.is_real(); }));
  return comparison;
}

}  // namespace prof
