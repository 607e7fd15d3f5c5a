#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/text.h"
#include "metrics/statistics.h"
#include "report/analysis/conclusions.h"
#include "report/analysis/gate_view.h"
#include "report/analysis/lateness.h"
#include "report/text/grid.h"
#include "report/text/pages.h"

namespace prof {
namespace {

constexpr size_t kMostRanksShown = 12;
constexpr size_t kMostOutliersShown = 6;
constexpr size_t kGatesInBrief = 3;

std::string time_or_na(const std::optional<double>& nanoseconds) {
  return nanoseconds ? format_time(*nanoseconds) : "n/a";
}

/// Returns all of a few ranks. Of many, it returns the extreme and median ones, by arrival and by duration.
std::vector<const GateView::Rank*> notable_ranks(const GateView& view) {
  std::vector<const GateView::Rank*> all;
  all.reserve(view.ranks.size());
  for (const GateView::Rank& rank : view.ranks) all.push_back(&rank);
  if (all.size() <= kMostRanksShown) return all;
  std::set<const GateView::Rank*> notable;
  for (const auto field : {&GateView::Rank::late, &GateView::Rank::duration}) {
    std::ranges::stable_sort(all, std::greater(), field);
    notable.insert({all[0], all[1], all[2], all[3], all[all.size() / 2], all.back()});
  }
  return {notable.begin(), notable.end()};
}

std::string list_outliers(std::vector<int> ranks) {
  const size_t more = ranks.size() - std::min(ranks.size(), kMostOutliersShown);
  ranks.resize(ranks.size() - more);
  return ranks.empty() ? "" : rank_list(ranks) + (more > 0 ? fmt::format(" and {} more", more) : "");
}

/// Returns the first rank's collective with its bandwidths, or "".
std::string describe_collective(const std::vector<Result>& results, const CollectiveView& collectives) {
  return collectives.timing_of(results.front()).value_or(CollectiveTiming()).describe();
}

void print_gate(const GateView& view, const std::string& collective, std::ostream& out) {
  print_line(out, 2, (view.gate ? fmt::format("Gate {}: ", *view.gate) : "Not gated: ") + view.kernel);
  if (view.traffic) {
    const auto differs = [&](const GateView::Rank& rank) { return rank.bytes && rank.bytes != view.traffic->bytes; };
    print_line(out, 4, "NCCL{}: {}",
               std::ranges::any_of(view.ranks, differs) ? ", on the first rank (others differ)" : "", collective);
  }
  if (view.launches > 0) {
    print_line(out, 4, "Arrivals are after the median rank's, over {}{}.", counted(view.launches, "launch", "launches"),
               view.skew ? "; the start was skewed by " + format_time(*view.skew) : "");
  }
  const auto shown = notable_ranks(view);
  if (shown.size() < view.ranks.size()) {
    print_line(out, 4, "{} of {} ranks are shown: the latest, slowest and median ones; --csv has all.", shown.size(),
               view.ranks.size());
  }
  std::vector<Cells> rows{
      {"Rank", "Host", "Arrival", view.shares_gpu ? "Duration (time-sliced)" : "Duration", "Waiting", "Work"}};
  for (const GateView::Rank* rank : shown) {
    rows.push_back({std::to_string(rank->rank), rank->host, (rank->late > 0 ? "+" : "") + time_or_na(rank->late),
                    time_or_na(rank->duration), view.communicates ? time_or_na(rank->waiting) : "",
                    time_or_na(rank->work)});
  }
  print_grid(out, std::move(rows), 4, 2);
}

void print_metric_ranges(const std::vector<Result>& results, const std::vector<RunInfo>& runs, const PageStyle& style,
                         std::ostream& out) {
  MetricColumns columns;
  for (const Result& result : results) {
    std::set<std::string_view> seen;
    for (const Table& table : tables_of(result, runs, style)) {
      for (const auto& [label, metric] : table.rows) {
        if (!is_borrowed(*metric, result) && seen.insert(metric->name).second)
          columns.add(label, *metric, result.process.rank);
      }
    }
  }
  std::vector<Cells> rows{{"Metric Name", "Metric Unit", "Minimum", "Median", "Maximum", "Outliers"}};
  for (const MetricColumn& column : columns.all()) {
    const Scale scale(column.unit, std::abs(std::ranges::max(column.values, {}, magnitude_of)), style.scaling);
    const auto at = [&](double share) { return scale.format(quantile(column.values, share), style.decimals); };
    rows.push_back({column.label, scale.unit(), at(0), at(0.5), at(1), list_outliers(column.outliers())});
  }
  if (rows.size() > 1) print_grid(out, std::move(rows), 4, 1);
}

void print_gate_as_csv(const GateView& view, bool simulated, std::ostream& out) {
  const auto number = [](const std::optional<double>& value) { return value ? fmt::format("{:.0f}", *value) : "n/a"; };
  const Traffic traffic = view.traffic.value_or(Traffic{});
  for (const GateView::Rank& rank : view.ranks) {
    print_csv_row(
        out, {{view.gate ? std::to_string(*view.gate) : "", view.kernel, traffic.operation,
               rank.bytes ? std::to_string(*rank.bytes) : "", std::to_string(rank.rank), rank.host, number(rank.late),
               number(rank.duration), number(rank.waiting), number(rank.work), number(view.skew),
               yes_or_no(view.shares_gpu), yes_or_no(simulated), traffic.algorithm, traffic.protocol}});
  }
}

/// Returns the delay of the gate's latest rank, or 0 if that could be chance or start-up.
double lateness_at(const GateView& view) {
  const double late = std::ranges::max(view.ranks, {}, &GateView::Rank::late).late.value_or(0);
  return view.launches >= Lateness::kLeastLaunches && late >= Lateness::kLeastLatenessNs ? late : 0;
}

/// Prints the few gates at which a rank is latest, as those bear out the verdict. Ties go to the earlier gate.
void print_latest_gates(Store& store, const CollectiveView& collectives, std::ostream& out) {
  std::multimap<double, std::pair<GateView, std::string>, std::greater<>> latest;
  size_t gates = 0;
  store.for_each_gate([&](const std::vector<Result>& results) {
    GateView view = view_gate(results, store);
    const double late = lateness_at(view);
    latest.emplace(late, std::pair(std::move(view), describe_collective(results, collectives)));
    if (++gates > kGatesInBrief) latest.erase(std::prev(latest.end()));
  });
  for (const auto& [late, gate] : latest) print_gate(gate.first, gate.second, out);
  print_line(out, 2, "--page ranks has {}each metric across the ranks.",
             gates > kGatesInBrief ? fmt::format("all {} launches, and ", gates) : "");
}

}  // namespace

void print_ranks(Store& store, const PageStyle& style, std::ostream& out) {
  if (style.csv) {
    print_csv_row(out,
                  {{"Gate", "Kernel Name", "Operation", "Bytes", "Rank", "Host Name", "Arrival (ns)", "Duration (ns)",
                    "Waiting (ns)", "Work (ns)", "Skew (ns)", "Time-Sliced", "Simulated", "Algorithm", "Protocol"}});
  } else {
    const char* lead = "Verdict: ";
    for (const std::string& line : judge_ranks(store)) print_line(out, 0, std::exchange(lead, "         ") + line);
    out << '\n';
  }
  const CollectiveView collectives(store);
  if (style.brief) return print_latest_gates(store, collectives, out);
  const auto runs = store.runs();
  store.for_each_gate([&](const std::vector<Result>& results) {
    const GateView view = view_gate(results, store);
    if (style.csv) return print_gate_as_csv(view, results.front().simulated, out);
    print_gate(view, describe_collective(results, collectives), out);
    print_metric_ranges(results, runs, style, out);
  });
}

}  // namespace prof
