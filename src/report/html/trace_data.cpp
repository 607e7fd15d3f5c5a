// This file gives the page a trace's verdict, its steps and its pieces of work.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "metrics/statistics.h"
#include "report/analysis/step_view.h"
#include "report/analysis/trace_view.h"
#include "report/analysis/traced_launches.h"
#include "report/html/page_data.h"
#include "report/steps/step_verdict.h"

namespace prof {
namespace {

constexpr size_t kMostTracedRows = 5000;
/// These two limits are for all ranks together.
constexpr size_t kMostTracedCells = 500000;
constexpr size_t kMostStepCells = 100000;
constexpr size_t kMostStepsOfARank = 1000;

/// What is kept of a timeline beside its RankSteps.
struct TimelineSums {
  TimelineOwner owner;
  std::string label;
  TracedLaunches::Numbers numbers;
  std::map<uint32_t, Executions> by_name;  ///< This covers the whole timeline, and has no medians.
};

struct Trace {
  TracedLaunches launches;
  bool is_whole;  ///< No filter has taken events out of it.
  JobSteps job;
  std::shared_ptr<const EventNames> names;
  std::vector<TimelineSums> timelines;
  /// This indexes `timelines` for each of JobSteps::ranks, which lacks those that are too short to have a slice of
  /// time.
  std::vector<size_t> timeline_of_rank;

  const TimelineSums& of_rank(size_t index) const { return timelines[timeline_of_rank[index]]; }
};

Trace read_trace(Store& store) {
  Trace trace{TracedLaunches(store), !is_thinned_out(store)};
  std::vector<TimelineOwner> owners;
  trace.job = analyse_steps(store, [&](const GpuTimeline& timeline, const StepPlan& plan, RankSteps& rank) {
    if (!rank.steps.empty()) trace.timeline_of_rank.push_back(owners.size());
    owners.push_back(timeline.owner);
    trace.names = timeline.names;
    TimelineSums& sums =
        trace.timelines.emplace_back(TimelineSums{timeline.owner, "", trace.launches.number(timeline, plan)});
    for (const GpuEvent& event : timeline.events) {
      Executions& all = sums.by_name[event.name];
      ++all.calls;
      all.total_ns += static_cast<double>(event.end_ns - event.start_ns);
    }
  });
  const std::vector<std::string> labels = rank_labels(owners);
  for (size_t index = 0; index < labels.size(); ++index) trace.timelines[index].label = labels[index];
  return trace;
}

// ---- The steps ----

using StepField = std::function<std::optional<double>(const StepTimes&)>;

const std::map<std::string, StepField>& step_fields() {
  static const std::map<std::string, StepField> fields{{"duration", &StepTimes::duration},
                                                       {"compute", &StepTimes::compute},
                                                       {"communication", &StepTimes::communication},
                                                       {"exposed", &StepTimes::exposed},
                                                       {"waiting", &StepTimes::waiting},
                                                       {"idle", &StepTimes::idle},
                                                       {"host", &StepTimes::idle_for_host}};
  return fields;
}

/// Returns the median over a rank's steps, or the sum over its slices of time, as the steps page does.
std::optional<double> summary_of(const RankSteps& rank, const StepField& field) {
  std::vector<double> values;
  double sum = 0;
  for (const StepTimes& step : rank.steps) {
    if (const auto value = field(step)) sum += values.emplace_back(*value);
  }
  if (rank.likeness == Likeness::kNoStep) return values.size() == rank.steps.size() ? std::optional(sum) : std::nullopt;
  return 2 * values.size() > rank.steps.size() ? std::optional(median(std::move(values))) : std::nullopt;
}

std::span<const StepTimes> middle_steps(const RankSteps& rank, size_t most) {
  const size_t count = std::min(most, rank.steps.size());
  return std::span(rank.steps).subspan((rank.steps.size() - count) / 2, count);
}

void add_each_step(PageData& page, const JobSteps& job) {
  const size_t most = std::clamp<size_t>(kMostStepCells / job.ranks.size(), 20, kMostStepsOfARank);
  const int64_t origin_ns = page.store.first_event_ns();
  Data ranks = Data::array();
  size_t longest = 0;
  for (const RankSteps& rank : job.ranks) {
    Data& steps = ranks.emplace_back(Data::array());
    if (rank.likeness == Likeness::kNoStep) continue;
    longest = std::max(longest, rank.steps.size());
    for (const StepTimes& step : middle_steps(rank, most)) {
      steps.push_back({step.number, number_or_null(time_between(origin_ns, step.start_ns)),
                       number_or_null(step.duration), number_or_null(step.compute), number_or_null(step.exposed),
                       number_or_null(step.waiting), number_or_null(step.idle), number_or_null(step.idle_for_host)});
    }
  }
  page.add_part("steps", serialised(ranks));
  if (longest > most) {
    page.add_cut("steps", fmt::format("Single steps are shown for the middle {} of each rank's {}. The medians cover "
                                      "all, and --page steps --csv lists all.",
                                      most, longest));
  }
}

TimelineFocus add_steps(PageData& page, const Trace& trace) {
  const JobSteps& job = trace.job;
  TimelineFocus focus;
  std::set<size_t> accused;
  for (const StepFinding& finding : job.stragglers.findings) {
    accused.insert(finding.ranks.begin(), finding.ranks.end());
    for (const size_t index : {finding.ranks.front(), finding.comparison.peer})
      focus.notable_ranks.push_back(job.ranks[index].owner.process.rank);
  }
  Data& steps = page.report["steps"] = {{"step", job.has_step ? Data(job.step_ns) : Data()}};
  for (size_t index = 0; index < job.ranks.size(); ++index) {
    const RankSteps& rank = job.ranks[index];
    Data row{{"label", trace.of_rank(index).label},
             {"steps", rank.likeness == Likeness::kNoStep ? 0 : rank.steps.size()},
             {"accused", accused.contains(index)}};
    for (const auto& [name, field] : step_fields()) row[name] = number_or_null(summary_of(rank, field));
    steps["ranks"].push_back(std::move(row));
    double events = 0;
    for (const WorkTimes& work : rank.works) events += static_cast<double>(work.all.calls);
    if (job.has_step) focus.step_events = std::max(focus.step_events, events / static_cast<double>(rank.steps.size()));
  }
  if (!job.has_step) return focus;
  add_each_step(page, job);

  // A typical step from near the middle survives every cut.
  const auto has_steps = [](const RankSteps& rank) { return rank.likeness != Likeness::kNoStep; };
  const RankSteps& lead = accused.empty() || !has_steps(job.ranks[job.stragglers.findings[0].ranks[0]])
                              ? *std::ranges::find_if(job.ranks, has_steps)
                              : job.ranks[job.stragglers.findings[0].ranks[0]];
  const double usual_ns = lead.typical(&StepTimes::duration);
  const StepTimes typical = std::ranges::min(middle_steps(lead, 15), {},
                                             [&](const StepTimes& step) { return std::abs(step.duration - usual_ns); });
  steps["lead"] = &lead - job.ranks.data();
  steps["typical"] = typical.number;
  focus.middle_ns = typical.start_ns + static_cast<int64_t>(typical.duration / 2);
  return focus;
}

// ---- The work ----

/// Collects one row's values on the ranks that do its work.
class TracedRow {
 public:
  TracedRow(const Trace& trace, const EventName& name) : trace_(trace), name_(name) {}

  /// `number` counts the launches of the function before the one that stands for the row.
  void add_rank(const TimelineSums& timeline, std::optional<uint64_t> number) {
    const TimelineOwner& owner = timeline.owner;
    labels_.push_back(timeline.label);
    std::optional<WantedLaunch>& launch = launches_.emplace_back();
    if (name_.kind != TraceEvent::Kind::kKernel) return;
    launch = {.run = owner.run, .function = trace_.launches.function_of(name_.name), .ranks = {owner.process.rank}};
    if (!number || !trace_.is_whole) return;
    const bool has_other_gpus = timeline.label.find("GPU") != std::string::npos;
    launch->counting = has_other_gpus ? WantedLaunch::Counting::kFunctionOnGpu : WantedLaunch::Counting::kFunction;
    launch->skip = *number;
  }

  /// Sets a value of the rank that was added last. Every rank has to get the same ones.
  void add_value(const std::string& name, const std::string& label, const char* unit, std::optional<double> value) {
    column({name, label, unit}).values.push_back(number_or_null(value));
  }
  void add_estimate(const std::string& metric, const Estimate& estimate) {
    Column& its = column({metric, metric, metric.find(".pct") != std::string::npos ? "%" : ""});
    its.values.push_back(number_or_null(estimate.value));
    its.errors.push_back(estimate.value ? number_or_null(estimate.error) : Data(estimate.reason));
  }

  void write(PageData& page, Data row) {
    const std::string id = fmt::format("t{}", page.report["traced"].size());
    row.update({{"id", id},
                {"name", name_.name},
                {"fullName", trace_.launches.full_name_of(name_.name)},
                {"detail", name_.detail},
                {"kind", name_.communicates ? "communication" : name_of(name_.kind)},
                {"members", labels_.size()}});
    page.report["traced"].push_back(std::move(row));
    DistinctValues values;
    Data part{{"ranks", labels_}, {"commands", rank_commands(page.options.command_for, std::move(launches_), values)}};
    for (Column& column : columns_) {
      Data& added =
          part["columns"].emplace_back(rank_column(column.name, column.label, column.unit, std::move(column.values)));
      if (!column.errors.empty()) added["errors"] = per_rank(std::move(column.errors));
    }
    part["values"] = values.all();
    page.add_part(id, serialised(part));
  }

 private:
  struct Column {
    std::string name;
    std::string label;
    std::string unit;
    Data values;
    Data errors;  ///< An estimate has its error here, or the reason why it has no value.
  };

  Column& column(Column wanted) {
    const auto known = std::ranges::find(columns_, wanted.name, &Column::name);
    return known != columns_.end() ? *known : columns_.emplace_back(std::move(wanted));
  }

  const Trace& trace_;
  const EventName& name_;
  std::vector<std::string> labels_;
  std::vector<std::optional<WantedLaunch>> launches_;
  std::vector<Column> columns_;
};

void add_work(PageData& page, const Trace& trace, const WorkRow& work) {
  const JobSteps& job = trace.job;
  const EventName& name = *work.name;
  TracedRow ranks(trace, name);
  const auto median_of = [](const Executions& some) {
    return some.calls > 0 ? std::optional(some.median_ns) : std::nullopt;
  };
  for (const auto& [index, its_work] : work.members) {
    const RankSteps& rank = job.ranks[index];
    const WorkTimes& times = rank.works[its_work];
    const auto steps = static_cast<double>(rank.steps.size());
    ranks.add_rank(trace.of_rank(index), trace.of_rank(index).numbers.of_work[its_work]);
    ranks.add_value("duration", "Median duration", "ns", times.all.median_ns);
    ranks.add_value("total", "Time in a step", "ns", std::round(times.all.total_ns / steps));
    ranks.add_value("calls", "Calls in a step", "", static_cast<double>(times.all.calls) / steps);
    if (work.transfer) ranks.add_value("transfer", "Transfer, without the waiting", "ns", median_of(times.transfer));
    if (work.overlap) {
      ranks.add_value("alone", "Duration alone", "ns", median_of(times.alone));
      ranks.add_value("beside", "Duration beside communication", "ns", median_of(times.beside));
    }
    for (const std::string& metric : job.sampled_metrics) ranks.add_estimate(metric, rank.estimate(its_work, metric));
  }
  Data row{{"shape", work.shape_varies || !name.operation.empty() ? "" : name.detail},
           {"share", work.share},
           {"calls", work.calls},
           {"each", work.each},
           {"estimates", Data::array()}};
  if (const auto found = page.options.style.advises ? advice_on(job, work) : std::nullopt) {
    if (!found->cause.empty()) row["limit"] = describe_limit(*found);
    row["advice"] = {name_of(found->kind), heading_of(*found), found->evidence, found->remedy};
  }
  if (work.overlap && work.overlap->alone > 0) row["overlap"] = work.overlap->beside / work.overlap->alone - 1;
  for (const Estimate& estimate : work.estimates)
    row["estimates"].push_back({number_or_null(estimate.value), number_or_null(estimate.error), estimate.reason});
  if (!name.operation.empty()) {
    row["collective"] = {{"operation", name.operation},
                         {"ranks", name.ranks ? Data(*name.ranks) : Data()},
                         {"bytes", name.bytes ? Data{*name.bytes, *name.bytes} : Data()},
                         {"transfer", number_or_null(work.transfer)},
                         {"bandwidth", number_or_null(work.bus_bytes_a_second)}};
  }
  ranks.write(page, std::move(row));
}

/// All executions of one name, for a trace that has no step.
struct NameTotal {
  const EventName* name = nullptr;
  Executions all;
  std::map<size_t, Executions> by_rank;  ///< The keys index Trace::timelines.
};

std::vector<NameTotal> totals_of(const Trace& trace) {
  std::map<std::tuple<TraceEvent::Kind, std::string>, NameTotal> by_name;
  for (size_t index = 0; index < trace.timelines.size(); ++index) {
    for (const auto& [name_index, some] : trace.timelines[index].by_name) {
      const EventName& name = (*trace.names)[name_index];
      NameTotal& total = by_name.try_emplace({name.kind, name.name}, NameTotal{&name}).first->second;
      for (Executions* sum : {&total.all, &total.by_rank[index]}) {
        sum->calls += some.calls;
        sum->total_ns += some.total_ns;
      }
    }
  }
  std::vector<NameTotal> totals;
  totals.reserve(by_name.size());
  for (auto& [key, total] : by_name) totals.push_back(std::move(total));
  std::ranges::stable_sort(totals, std::greater(), [](const NameTotal& total) { return total.all.total_ns; });
  return totals;
}

void add_total(PageData& page, const Trace& trace, const NameTotal& total, double all_ns) {
  const auto mean_of = [](const Executions& some) {
    return std::round(some.total_ns / static_cast<double>(some.calls));
  };
  TracedRow ranks(trace, *total.name);
  for (const auto& [index, some] : total.by_rank) {
    const auto& numbers = trace.timelines[index].numbers.of_name;
    const auto first = numbers.find(total.name->name);
    ranks.add_rank(trace.timelines[index], first != numbers.end() ? std::optional(first->second) : std::nullopt);
    ranks.add_value("duration", "Mean duration", "ns", mean_of(some));
    ranks.add_value("total", "Total time", "ns", some.total_ns);
    ranks.add_value("calls", "Calls", "", static_cast<double>(some.calls));
  }
  ranks.write(page, {{"shape", ""},
                     {"share", number_or_null(total.all.total_ns / all_ns)},
                     {"calls", total.all.calls},
                     {"each", mean_of(total.all)}});
}

/// Adds rows, the costliest first, until a limit is reached. `add` returns how many ranks its row has.
void add_traced_rows(PageData& page, size_t rows, const std::function<size_t(size_t)>& add) {
  size_t added = 0;
  for (size_t cells = 0; added < std::min(rows, kMostTracedRows) && cells < kMostTracedCells; ++added)
    cells += add(added);
  if (added < rows) {
    page.add_cut("traced", fmt::format("The page has the {} of {} rows that take most time. --page steps "
                                       "--print-details all lists all.",
                                       added, rows));
  }
}

void add_sampling_problems(PageData& page, const JobSteps& job) {
  std::map<std::string, std::vector<int>> ranks_by_problem;
  for (const RankSteps& rank : job.ranks) {
    if (rank.counters && !rank.counters->problem.empty())
      ranks_by_problem[rank.counters->problem].push_back(rank.owner.process.rank);
  }
  for (const auto& [problem, ranks] : ranks_by_problem)
    page.report["remarks"].push_back(fmt::format("There are no estimates from {}: {}.", rank_list(ranks), problem));
}

}  // namespace

TraceFindings add_trace_data(PageData& page) {
  Trace trace = read_trace(page.store);
  const JobSteps& job = trace.job;
  TimelineFocus focus;
  if (!trace.is_whole) {
    page.add_cut("traced", "A filter has left kernels out of the trace, so it has no verdict and no steps.");
  } else {
    std::vector<std::string> verdict = verdict_on(job);
    verdict.front().erase(0, verdict.front().find(' ') + 1);  // The page has its own heading for "Verdict:".
    page.report["verdicts"].push_back(verdict);
    page.report["remarks"] = remarks_on(job);
    page.report["sharesGpu"] = !job.sharing.ranks.empty();
    add_sampling_problems(page, job);
    if (!job.ranks.empty()) focus = add_steps(page, trace);
  }
  if (job.has_step && trace.is_whole) {
    page.report["sampled"] = job.sampled_metrics;
    add_traced_rows(page, job.works.size(), [&](size_t row) {
      add_work(page, trace, job.works[row]);
      return job.works[row].members.size();
    });
    return {std::move(trace.job), focus};
  }
  const std::vector<NameTotal> totals = totals_of(trace);
  double all_ns = 0;
  for (const NameTotal& total : totals) all_ns += total.all.total_ns;
  add_traced_rows(page, totals.size(), [&](size_t row) {
    add_total(page, trace, totals[row], all_ns);
    return totals[row].by_rank.size();
  });
  return {{}, focus};
}

}  // namespace prof
