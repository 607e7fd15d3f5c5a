#include "report/text/pages.h"

#include <fmt/format.h>

#include <cmath>

#include "base/text.h"
#include "report/analysis/trace_view.h"
#include "report/text/grid.h"

namespace prof {

// The grid tells equal names apart best, and its sizes of 1 say nothing.
std::string short_grid(const std::string& shape, size_t width) {
  std::string grid = shape.substr(0, shape.find(')'));
  while (grid.ends_with(", 1")) grid.resize(grid.size() - 3);
  std::erase(grid, ' ');
  return grid.empty() ? "" : " " + abridged(grid, width / 3) + ")";
}

std::string title_of(const std::string& name, const std::string& detail, size_t width) {
  const auto cut = [](const std::string& text, size_t most) {
    return text.size() > most ? abridged(text, most - 3) : text;
  };
  if (!detail.starts_with('(')) return cut(detail.empty() ? name : detail, width);
  const std::string grid = short_grid(detail, width);
  return cut(name, width - grid.size()) + grid;
}

std::string format_calls(double calls) {
  return calls < 0.1 ? fmt::format("{:.1g}", calls) : fmt::format("{:.10g}", std::round(10 * calls) / 10);
}

std::string whole_or_unknown(std::optional<double> value, const char* unit) {
  return value ? fmt::format("{:.0f}{}", *value, unit) : "n/a";
}

void print_trace_totals(Store& store, const PageStyle& style, size_t most_rows, std::ostream& out) {
  constexpr size_t kMostNameBytes = 100;
  // A demangled name can fill a screen, so the table has its short form.
  const bool is_short = style.kernel_base == NameBase::kDemangled && !style.csv;
  const std::vector<TraceTotal> totals = store.trace_totals(is_short ? std::nullopt : std::optional(style.kernel_base));
  const bool simulated = is_simulated(store);
  const auto time = [&](double nanoseconds) {
    return style.csv ? fmt::format("{:.0f}", nanoseconds) : format_time(nanoseconds);
  };
  std::vector<Cells> rows{{"Name", "Kind", "Calls", "Total", "Mean", "Least On A Rank", "Most On A Rank", "That Rank"}};
  if (style.csv) rows.back().emplace_back("Simulated");
  for (const TraceTotal& total : totals) {
    if (!style.csv && rows.size() > most_rows) break;
    rows.push_back({style.csv ? total.name : abridged(total.name, kMostNameBytes), total.kind,
                    std::to_string(total.calls), time(total.total_ns),
                    time(total.total_ns / static_cast<double>(total.calls)), time(total.least_rank_ns),
                    time(total.greatest_rank_ns), std::to_string(total.busiest_rank)});
    if (style.csv) rows.back().emplace_back(yes_or_no(simulated));
  }
  if (style.csv) return print_rows(out, rows, true);
  print_line(out, 0, "Trace: where the GPUs' time went");
  if (simulated) print_line(out, 2, kSimulatedRemark);
  print_grid(out, std::move(rows), 2, 2);
  if (totals.size() > most_rows) print_line(out, 2, "--page raw --csv has all {} names.", totals.size());
  print_line(out, 2, "Profile a kernel with -k NAME, up to any <. --html and --export-trace give the timeline.");
}

bool has_ncu_columns(Store& store) {
  if (store.has_several_ranks()) return false;
  bool has_gate = false;
  store.for_each([&](const Result& result) { has_gate = has_gate || result.gate; });
  return !has_gate;
}

void print_page(Store& store, const PageStyle& style, std::ostream& out) {
  if (style.page == Page::kSession) return print_session(store, style, out);
  if (style.page == Page::kRanks) return print_ranks(store, style, out);
  if (style.page == Page::kSteps) return print_steps(store, style, out);
  if (style.page == Page::kTop) return print_top(store, style, out);
  if (style.page == Page::kAdvice) return print_advice(store, style, out);
  if (store.count() == 0 && store.has_trace()) {
    print_trace_totals(store, style, style.page == Page::kKernels ? SIZE_MAX : 25, out);
    if (!style.csv)
      print_line(out, 2, "--page steps says where a step's time goes, and which rank holds the others up.");
    return;
  }
  if (style.page == Page::kKernels) return print_kernels(store, style, out);
  if (style.page == Page::kSource) return print_source(store, style, out);
  style.summary != Summary::kNone ? print_summary(store, style, out) : print_details(store, style, out);
}

}  // namespace prof
