#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/text.h"
#include "report/analysis/comparison.h"
#include "report/text/grid.h"
#include "report/text/pages.h"

namespace prof {
namespace {

constexpr size_t kMostChangedWorks = 15;
constexpr size_t kMostChangedKernels = 5;
constexpr size_t kCommandBytes = 300;

std::string signed_time(double time_ns) { return (time_ns > 0 ? "+" : "") + format_time(time_ns); }

std::string percent_cell(const Change& change) {
  const auto percent = change.percent();
  return percent ? fmt::format("{:+.1f}%", *percent) : "from 0";
}

std::string detail_of(const WorkChange& work) {
  return work.detail_before.empty() ? work.detail
                                    : work.detail + (work.detail.empty() ? "was " : ", was ") + work.detail_before;
}

std::string absence_of(const WorkChange& work) {
  if (work.presence == WorkChange::Presence::kBoth) return "";
  return work.presence == WorkChange::Presence::kNew ? "not in the baseline" : "only in the baseline";
}

// ---- As text ----

void print_parts(const Comparison& comparison, std::ostream& out) {
  if (comparison.parts.empty()) return;
  std::vector<Cells> rows{{"On the average rank", "Baseline", "Now", "Change", "", "Noise"}};
  for (const auto& [name, depth, time] : comparison.parts) {
    rows.push_back({std::string(2 * static_cast<size_t>(depth), ' ') + name, format_time(time.before),
                    format_time(time.now), time.is_real() ? signed_time(time.difference()) : "in the noise",
                    time.is_real() ? percent_cell(time) : "", format_time(time.noise)});
  }
  print_grid(out, std::move(rows), 2, 1);
}

std::string calls_cell(const Change& calls) {
  const std::string before = format_calls(calls.before);
  const std::string now = format_calls(calls.now);
  return before == now ? now : before + " > " + now;
}

std::string title_of_change(const WorkChange& work, size_t width) {
  // A result's collective follows its grid and block, and says more than they or the kernel's name do.
  const size_t shape_end = work.detail.starts_with('(') ? work.detail.find("), ") : std::string::npos;
  return title_of(work.name, shape_end != std::string::npos ? work.detail.substr(shape_end + 3) : work.detail, width);
}

void print_changed_works(const Comparison& comparison, bool all, std::ostream& out) {
  using enum Comparison::Span;
  if (comparison.works.empty()) return;
  const size_t shown = all ? comparison.changed_works : std::min(comparison.changed_works, kMostChangedWorks);
  std::vector<Cells> rows{{"Work", "Calls", "Baseline", "Now", "Change", ""}};
  for (const WorkChange& work : std::span(comparison.works).first(shown)) {
    const Change& time = work.time_ns;
    const bool is_new = work.presence == WorkChange::Presence::kNew;
    const bool is_gone = work.presence == WorkChange::Presence::kGone;
    rows.push_back({title_of_change(work, all ? 100 : 60), calls_cell(work.calls),
                    is_new ? "" : format_time(time.before), is_gone ? "" : format_time(time.now),
                    signed_time(time.difference()),
                    is_new    ? "new"
                    : is_gone ? "gone"
                              : percent_cell(time)});
  }
  if (shown > 0) {
    print_line(out, 0, "Changes by the time that they account for in {}",
               comparison.span == kStep    ? "a step of the average rank"
               : comparison.span == kTrace ? "the whole trace"
                                           : "one launch");
    print_grid(out, std::move(rows), 2, 1);
  }
  const auto communicates = std::ranges::any_of(std::span(comparison.works).first(shown), &WorkChange::communicates);
  if (communicates)
    print_line(out, 2, "A collective's time is without its waiting where that is known, and compute may hide it.");
  if (shown < comparison.changed_works) {
    print_line(out, 2, "{} smaller: --print-details all lists them.",
               counted(comparison.changed_works - shown, "more change is", "more changes are"));
  }
  if (const size_t same = comparison.works.size() - comparison.changed_works; same > 0)
    print_line(out, 2, "The time of {} is within the noise. --csv has all.",
               counted(same, "kind of work", "kinds of work"));
}

void print_changed_metrics(const Comparison& comparison, const PageStyle& style, std::ostream& out) {
  size_t kernels = 0;
  const size_t most = style.detail == Detail::kAll ? SIZE_MAX : kMostChangedKernels;
  for (const WorkChange& work : comparison.results) {
    if (!work.remark.empty()) print_line(out, 2, "{} {}: {}", work.name, detail_of(work), work.remark);
  }
  for (const WorkChange& work : comparison.results) {
    std::vector<Cells> rows{{"Metric Name", "Metric Unit", "Baseline", "Now", "Change"}};
    for (const auto& [name, label, unit, change] : work.metrics) {
      if (!change.is_real()) continue;
      const Scale scale(unit, std::max(std::abs(change.before), std::abs(change.now)), style.scaling);
      rows.push_back({label, scale.unit(), scale.format(change.before, style.decimals),
                      scale.format(change.now, style.decimals), percent_cell(change)});
    }
    if (rows.size() == 1 || ++kernels > most) continue;
    if (kernels == 1) {
      out << '\n';
      print_line(out, 0, "Metrics that changed, as medians over each kernel's results");
    }
    print_line(out, 2, "{} {}: {} of {} changed", work.name, detail_of(work), rows.size() - 1,
               counted(work.metrics.size(), "metric in common", "metrics in common"));
    print_grid(out, std::move(rows), 4, 1);
  }
  if (kernels > most) {
    print_line(out, 2, "Metrics changed in {} too: --print-details all lists them.",
               counted(kernels - most, "other kernel", "other kernels"));
  }
}

// ---- As CSV ----

void print_change_rows(const Comparison& comparison, const PageStyle& style, std::ostream& out) {
  print_csv_row(out, {{"Kernel Name", "Launch", "Metric Name", "Metric Unit", "Baseline", "Now", "Change (%)",
                       "Simulated", "Noise"}});
  const std::string simulated = yes_or_no(comparison.simulated);
  const auto print_change = [&](const Cells& leading, const std::string& unit, const Change& change) {
    const Scale scale(unit, std::max(std::abs(change.before), std::abs(change.now)), style.scaling);
    const auto percent = change.percent();
    print_csv_row(out,
                  {leading,
                   {scale.unit(), scale.format(change.before, style.decimals), scale.format(change.now, style.decimals),
                    percent ? fmt::format("{:.2f}", *percent) : "n/a", simulated, scale.format(change.noise, true)}});
  };
  for (const PartChange& part : comparison.parts) print_change({"", "(step)", part.name}, "ns", part.time_ns);
  const bool per_step = comparison.span == Comparison::Span::kStep;
  for (const WorkChange& work :
       comparison.compares_traces ? std::span(comparison.works) : std::span<const WorkChange>()) {
    const std::string launch = work.detail.empty() ? "(traced)" : detail_of(work);
    print_change({work.name, launch, per_step ? "Calls A Step" : "Calls"}, "", work.calls);
    print_change({work.name, launch, per_step ? "Time A Step" : "Total Time"}, "ns", work.time_ns);
  }
  for (const WorkChange& work : comparison.results) {
    for (const std::string& text : {absence_of(work), work.remark}) {
      if (!text.empty())
        print_csv_row(out, {{work.name, detail_of(work), text, "", "n/a", "n/a", "n/a", simulated, "n/a"}});
    }
    for (const MetricChange& metric : work.metrics)
      print_change({work.name, detail_of(work), metric.label}, metric.unit, metric.median);
  }
}

}  // namespace

void print_changes(Store& store, Store& baseline, const PageStyle& style, std::ostream& out) {
  const Comparison comparison = compare_reports(store, baseline, style);
  if (style.csv) return print_change_rows(comparison, style, out);
  print_line(out, 0, comparison.verdict.front());
  for (const std::string& line : std::span(comparison.verdict).subspan(1)) print_wrapped(out, 2, line);
  for (const std::string& line : comparison.remarks) print_wrapped(out, 2, line);
  if (const auto& commands = comparison.commands; !commands.empty()) {
    print_line(out, 2, "Baseline: {}", abridged(commands[0], kCommandBytes));
    print_line(out, 2, "Now:      {}", abridged(commands[1], kCommandBytes));
  }
  if (comparison.simulated) print_line(out, 2, kSimulatedRemark);
  out << '\n';
  print_parts(comparison, out);
  print_changed_works(comparison, style.detail == Detail::kAll, out);
  print_changed_metrics(comparison, style, out);
}

}  // namespace prof
