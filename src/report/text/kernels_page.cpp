#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "metrics/units.h"
#include "report/analysis/kernel_view.h"
#include "report/analysis/trace_view.h"
#include "report/text/grid.h"
#include "report/text/pages.h"

namespace prof {
namespace {

double percent_of_whole(const KernelRow& row, const KernelView& view) {
  return view.whole.time_ns > 0 ? 100 * row.time_ns / view.whole.time_ns : 0;
}

/// Returns the rate of the tensor cores, or a collective's bus bandwidth.
std::string rate_of(const KernelRow& row) {
  if (row.tensor) return row.tensor->describe_rate();
  if (!row.collective) return "";
  const auto bus = row.collective->bus_bandwidth();
  if (!bus) return "";
  return (row.collective->may_hold_waiting ? ">= " : "") + format_bandwidth(*bus);
}

void print_kernel_rows(const KernelView& view, bool simulated, std::ostream& out) {
  print_csv_row(out, {{"Kernel Name", "Detail", "Share (%)", "Calls", "Duration (ns)", "Time (ns)", "Per Step",
                       "SM (%)", "Memory (%)", "Tensor Type", "Tensor (FLOP/s)", "Bus Bandwidth (byte/s)", "Limit",
                       "Near Peak", "Ranks", "Results", "Simulated"}});
  for (const KernelRow& row : view.rows) {
    const bool has_bandwidth = row.collective && !row.collective->may_hold_waiting;
    print_csv_row(
        out,
        {{row.kernel.demangled, row.detail, row.each_ns ? fmt::format("{:.2f}", percent_of_whole(row, view)) : "n/a",
          fmt::format("{:g}", row.calls), whole_or_unknown(row.each_ns),
          row.each_ns ? whole_or_unknown(row.time_ns) : "n/a", yes_or_no(view.whole.is_per_step()),
          whole_or_unknown(row.sm_pct), whole_or_unknown(row.memory_pct), row.tensor ? row.tensor->type : "n/a",
          row.tensor ? whole_or_unknown(row.tensor->flop_per_second) : "n/a",
          has_bandwidth ? whole_or_unknown(row.collective->bus_bandwidth()) : "n/a",
          row.advice.cause.empty() ? "n/a" : row.advice.cause, yes_or_no(row.advice.is_near_peak),
          std::to_string(row.ranks), std::to_string(row.results), yes_or_no(simulated)}});
  }
}

}  // namespace

void print_kernels(Store& store, const PageStyle& style, std::ostream& out) {
  const KernelView view = view_kernels(store, CollectiveView(store));
  if (style.csv) return print_kernel_rows(view, is_simulated(store), out);
  std::vector<Cells> rows{{"Kernel", "Limit", "Share", "Calls", "Each", "SM", "Memory", "Rate"}};
  for (const KernelRow& row : view.rows) {
    rows.push_back({title_of(row.name, row.detail, 48), describe_limit(row.advice),
                    row.each_ns ? fmt::format("{:.1f}%", percent_of_whole(row, view)) : "n/a", format_calls(row.calls),
                    row.each_ns ? format_time(*row.each_ns) : "n/a", whole_or_unknown(row.sm_pct, "%"),
                    whole_or_unknown(row.memory_pct, "%"), rate_of(row)});
  }
  print_line(out, 0, "Kernels by their share of {}, on the average rank", describe_whole(view.whole));
  if (is_simulated(store)) print_line(out, 2, kSimulatedRemark);
  print_grid(out, std::move(rows), 2, 2);
  if (std::ranges::any_of(view.rows, [](const KernelRow& row) { return row.collective.has_value(); }))
    print_line(out, 2, "A collective's time is without its waiting, and its rate is the bus bandwidth.");
  print_line(out, 2, "--page advice says what to do, and --page details -k NAME has a kernel's counters.");
}

}  // namespace prof
