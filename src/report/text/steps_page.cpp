#include <set>

#include "base/text.h"
#include "metrics/statistics.h"
#include "report/analysis/step_view.h"
#include "report/steps/step_verdict.h"
#include "report/text/estimate_columns.h"
#include "report/text/grid.h"
#include "report/text/pages.h"

namespace prof {
namespace {

constexpr size_t kRanksOnScreen = 8;
constexpr size_t kWorksOnScreen = 10;

using Times = std::vector<std::optional<double>>;

std::optional<double> idle_for_streams(const StepTimes& step) {
  return step.idle_for_host ? std::optional(step.idle - *step.idle_for_host) : std::nullopt;
}

Times times_of(const StepTimes& step) {
  return {step.duration, step.compute, step.communication, step.exposed,
          step.waiting,  step.idle,    step.idle_for_host, idle_for_streams(step)};
}

void print_step_rows(const JobSteps& job, std::ostream& out) {
  print_csv_row(out, {{"Rank", "Step", "Duration (ns)", "Compute (ns)", "Communication (ns)",
                       "Exposed Communication (ns)", "Waiting For Ranks (ns)", "Idle (ns)", "Idle For Host (ns)",
                       "Idle For Streams (ns)", "Start (ns)", "Host Name", "Process ID", "Device", "Simulated"}});
  for (const RankSteps& rank : job.ranks) {
    if (rank.likeness == Likeness::kNoStep) continue;
    const TimelineOwner& owner = rank.owner;
    for (const StepTimes& step : rank.steps) {
      Cells times;
      for (const auto& time : times_of(step)) times.push_back(time ? fmt::format("{:.0f}", *time) : "n/a");
      print_csv_row(out, {{std::to_string(owner.process.rank), std::to_string(step.number)},
                          times,
                          {std::to_string(step.start_ns), owner.process.host, std::to_string(owner.process.pid),
                           std::to_string(owner.device), yes_or_no(owner.simulated)}});
    }
  }
}

/// Combines each column of the rows. A column that most rows lack is left out.
template <class Combine>
Times combined(const std::vector<Times>& rows, Combine combine) {
  Times result(rows.at(0).size());
  for (size_t column = 0; column < result.size(); ++column) {
    std::vector<double> values;
    for (const Times& row : rows) {
      if (const auto& value = row[column]) values.push_back(*value);
    }
    if (2 * values.size() > rows.size()) result[column] = combine(std::move(values));
  }
  return result;
}

/// Returns the medians over a rank's steps, or the sums over its slices of time.
Times summary_of(const RankSteps& rank) {
  std::vector<Times> steps;
  steps.reserve(rank.steps.size());
  for (const StepTimes& step : rank.steps) steps.push_back(times_of(step));
  if (rank.likeness != Likeness::kNoStep) return combined(steps, median);
  Times sums(steps.at(0).size(), 0.0);
  for (const Times& step : steps) {
    for (size_t i = 0; i < sums.size(); ++i)
      sums[i] = sums[i] && step[i] ? std::optional(sums[i].value_or(0) + step[i].value_or(0)) : std::nullopt;
  }
  return sums;
}

std::string label_of(const JobSteps& job, size_t index) {
  const TimelineOwner& owner = job.ranks[index].owner;
  std::string label = std::to_string(owner.process.rank);
  // The timelines are sorted by rank, and `index - 1` wraps round to one that is out of range.
  for (const size_t other : {index - 1, index + 1}) {
    if (other >= job.ranks.size() || job.ranks[other].owner.process.rank != owner.process.rank) continue;
    const bool same_process = job.ranks[other].owner.process.pid == owner.process.pid;
    return label + (same_process ? fmt::format(", GPU {}", owner.device) : fmt::format(", pid {}", owner.process.pid));
  }
  return label;
}

void print_rank_times(const JobSteps& job, bool all, std::ostream& out) {
  std::vector<Times> summaries;
  std::vector<Times> comparable;
  for (const RankSteps& rank : job.ranks) {
    summaries.push_back(summary_of(rank));
    if ((rank.likeness != Likeness::kNoStep) == job.has_step) comparable.push_back(summaries.back());
  }
  const Scale scale("ns", combined(comparable, median).at(0).value_or(0) / 10, Scaling::kAuto);
  std::vector<Cells> rows{
      {"Rank", "Steps", "Duration", "Compute", "Communication", "Exposed", "(Waiting)", "Idle", "(Host)", "(Streams)"}};
  const auto add = [&](const std::string& label, const std::string& steps, const Times& times) {
    rows.push_back({label, steps});
    for (const auto& time : times) rows.back().push_back(time ? scale.format(*time, true) : "n/a");
  };
  const auto add_rank = [&](size_t index) {
    const RankSteps& rank = job.ranks[index];
    add(label_of(job, index), rank.likeness == Likeness::kNoStep ? "none" : std::to_string(rank.steps.size()),
        summaries[index]);
  };
  if (all || job.ranks.size() <= kRanksOnScreen) {
    for (size_t index = 0; index < job.ranks.size(); ++index) add_rank(index);
  } else {
    std::set<size_t> named;
    for (const StepFinding& finding : job.stragglers.findings) {
      if (named.size() < kRanksOnScreen - 4) named.insert({finding.ranks.front(), finding.comparison.peer});
    }
    std::ranges::for_each(named, add_rank);
    add("least", "", combined(comparable, [](const std::vector<double>& values) { return std::ranges::min(values); }));
    add(fmt::format("median of {}", comparable.size()), "", combined(comparable, median));
    add("most", "", combined(comparable, [](const std::vector<double>& values) { return std::ranges::max(values); }));
  }
  if (job.has_step) {
    print_line(out, 0, "A step takes {}. Medians over the steady steps, in {}:", format_time(job.step_ns),
               scale.unit());
  } else {
    print_line(out, 0, "Sums over the trace, in {}:", scale.unit());
  }
  print_grid(out, std::move(rows), 2, 1);
}

std::string title_of_work(const WorkRow& work, size_t width) {
  const EventName& name = *work.name;
  if (!name.operation.empty())
    return abridged(name.operation, width / 2) +
           (name.ranks ? fmt::format(" on {}", counted(static_cast<uint64_t>(*name.ranks), "rank", "ranks")) : "");
  const std::string grid = work.shape_varies ? "" : short_grid(name.detail, width);
  return (name.name.size() + grid.size() > width ? abridged(name.name, width - grid.size() - 3) : name.name) + grid;
}

std::string scaled(const char* unit, double value) {
  const Scale scale(unit, value, Scaling::kAuto);
  return scale.format(value) + " " + scale.unit();
}

/// Makes room for the estimates: it drops the columns that are empty, and returns the width that is left for the names.
size_t squeeze(std::vector<Cells>& rows) {
  constexpr size_t kLeastWidth = 30;
  size_t used = 2;
  for (size_t column = rows.front().size(); --column > 0;) {
    size_t width = 0;
    for (const Cells& row : std::span(rows).subspan(1)) width = std::max(width, row[column].size());
    if (width > 0) {
      used += 1 + std::max(width, rows.front()[column].size());
      continue;
    }
    for (Cells& row : rows) row.erase(row.begin() + static_cast<ptrdiff_t>(column));
  }
  return std::max(kScreenWidth, used + kLeastWidth) - used;
}

void print_work_times(const JobSteps& job, bool all, std::ostream& out) {
  const std::span works(job.works.data(), all ? job.works.size() : std::min(job.works.size(), kWorksOnScreen));
  std::vector<Cells> rows{{"Work", "Share", "Calls", "Each", "Overlap", "Size", "Bus Bandwidth"}};
  for (const WorkRow& work : works) {
    const EventName& name = *work.name;
    const auto& overlap = work.overlap;
    rows.push_back(
        {title_of_work(work, all ? 100 : 52), fmt::format("{:.1f}%", 100 * work.share), format_calls(work.calls),
         format_time(work.each),
         overlap && overlap->alone > 0 ? fmt::format("{:+.0f}%", 100 * (overlap->beside / overlap->alone - 1)) : "",
         name.bytes ? scaled("byte", static_cast<double>(*name.bytes)) : "",
         work.bus_bytes_a_second ? scaled("byte/s", *work.bus_bytes_a_second)
         : name.communicates     ? "n/a"
                                 : ""});
  }
  // Where the ranks' steps differ, one kernel has a row for each set of ranks. This column tells those rows apart.
  if (std::ranges::any_of(works, [&](const WorkRow& work) { return work.members.size() < job.ranks.size(); })) {
    rows.front().insert(rows.front().begin() + 1, "Ranks");
    for (size_t i = 0; i < works.size(); ++i)
      rows[i + 1].insert(rows[i + 1].begin() + 1, std::to_string(works[i].members.size()));
  }
  const EstimateColumns estimates(job, works, all);
  if (!estimates.empty()) {
    std::ranges::copy(estimates.headings(), std::back_inserter(rows.front()));
    for (size_t i = 0; i < works.size(); ++i)
      std::ranges::copy(estimates.cells_of(works[i]), std::back_inserter(rows[i + 1]));
    const size_t width = squeeze(rows);
    for (size_t i = 0; i < works.size() && !all; ++i) rows[i + 1].front() = title_of_work(works[i], width);
  }
  print_line(out, 0, "Trace: where the GPUs' time went in a step{}",
             works.size() < job.works.size()
                 ? fmt::format(", for {} of {} pieces of work", works.size(), job.works.size())
                 : "");
  print_grid(out, std::move(rows), 2, 1);
  for (const std::string& note : estimates.notes()) print_wrapped(out, 2, note);
}

void print_overlap_cost(const JobSteps& job, std::ostream& out) {
  const auto cost_of = [](const WorkRow& work) { return work.overlap ? work.overlap->per_step : 0; };
  double total_ns = 0;
  for (const WorkRow& work : job.works) total_ns += cost_of(work);
  const auto worst = std::ranges::max_element(job.works, {}, cost_of);
  if (total_ns <= 0 || worst == job.works.end()) return;
  const WorkRow::Overlap overlap = worst->overlap.value_or(WorkRow::Overlap());
  if (overlap.beside < 1.05 * overlap.alone) return;
  print_wrapped(out, 2,
                fmt::format("Overlap slows {} most: {} beside a collective, and {} alone. All work that ran both ways "
                            "loses about {} a step.",
                            title_of_work(*worst, 52), format_time(overlap.beside), format_time(overlap.alone),
                            format_time(total_ns)));
}

}  // namespace

void print_verdict_and_times(const JobSteps& job, bool all, std::ostream& out) {
  const std::vector<std::string> verdict = verdict_on(job);
  // Scripts read the first line, so it stays whole.
  print_line(out, 0, verdict.front());
  for (const std::string& line : std::span(verdict).subspan(1)) print_wrapped(out, 2, line);
  for (const std::string& line : remarks_on(job)) print_wrapped(out, 2, line);
  const bool simulated = std::ranges::any_of(job.ranks, [](const RankSteps& rank) { return rank.owner.simulated; });
  if (simulated && job.has_step) print_line(out, 2, kSimulatedRemark);
  out << '\n';
  if (!job.ranks.empty()) print_rank_times(job, all, out);
}

void print_steps(Store& store, const PageStyle& style, std::ostream& out) {
  const JobSteps job = analyse_steps(store);
  if (style.csv) return style.detail == Detail::kAll ? print_work_rows(job, out) : print_step_rows(job, out);
  if (!job.has_trace) return print_line(out, 0, "{} Record one with --trace.", verdict_on(job).front());
  const bool all = style.detail == Detail::kAll;
  print_verdict_and_times(job, all, out);
  if (!job.has_step && !job.sampled_metrics.empty())
    print_line(out, 2,
               "Counters can be shared out only among the kernels of a step. --export-trace shows the samples.");
  if (!job.has_step) return print_trace_totals(store, style, all ? SIZE_MAX : kWorksOnScreen, out);
  print_work_times(job, all, out);
  print_overlap_cost(job, out);
  if (!all)
    print_line(out, 2, "--page steps --print-details all has every rank and piece of work. --html gives the timeline.");
}

}  // namespace prof
