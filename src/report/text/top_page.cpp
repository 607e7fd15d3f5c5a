#include <fmt/format.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/text.h"
#include "report/analysis/step_view.h"
#include "report/analysis/top_view.h"
#include "report/analysis/trace_view.h"
#include "report/steps/step_verdict.h"
#include "report/text/grid.h"
#include "report/text/pages.h"

namespace prof {
namespace {

void print_top_rows(const TopView& view, bool simulated, std::ostream& out) {
  print_csv_row(out, {{"Place", "Name", "Detail", "Share (%)", "Calls", "Duration (ns)", "SM (%)", "Memory (%)",
                       "Limit", "Ranks", "Complete Results", "Simulated"}});
  for (const TopRow& row : view.rows) {
    print_csv_row(out,
                  {{std::to_string(row.place), row.name, row.detail, fmt::format("{:.2f}", 100 * row.share),
                    fmt::format("{:g}", row.calls), whole_or_unknown(row.duration_ns), whole_or_unknown(row.sm_pct),
                    whole_or_unknown(row.memory_pct), row.advice.cause.empty() ? "n/a" : row.advice.cause,
                    std::to_string(row.members.size()), std::to_string(row.complete), yes_or_no(simulated)}});
  }
}

void print_top_table(const TopView& view, std::ostream& out) {
  std::vector<Cells> rows{{"Work", "Limit", "Share", "Calls", "Each", "SM", "Memory", "Results"}};
  for (const TopRow& row : view.rows) {
    rows.push_back({title_of(row.name, row.detail, 42), describe_limit(row.advice),
                    fmt::format("{:.1f}%", 100 * row.share), format_calls(row.calls),
                    row.duration_ns ? format_time(*row.duration_ns) : "n/a", whole_or_unknown(row.sm_pct, "%"),
                    whole_or_unknown(row.memory_pct, "%"), fmt::format("{} of {}", row.complete, row.members.size())});
  }
  print_line(out, 0, "Top {}: {}, and what limits each", view.rows.size(),
             view.is_by_name ? "the kernels that took most of the traced time" : "the work that takes most of a step");
  print_grid(out, std::move(rows), 2, 2);
}

}  // namespace

void print_top(Store& store, const PageStyle& style, std::ostream& out) {
  const CollectiveView collectives(store);
  const TopView view = view_top(store, collectives);
  if (style.csv) return print_top_rows(view, is_simulated(store), out);
  if (view.wanted == 0) return print_line(out, 0, "Verdict: none, as the report was not made with --top.");
  const JobSteps job = analyse_steps(store);
  if (job.has_trace) {
    print_verdict_and_times(job, false, out);
    if (!view.rows.empty() && !job.has_step && is_simulated(store)) print_line(out, 2, kSimulatedRemark);
  } else {
    print_line(out, 0, verdict_on(job).front());
  }
  view.rows.empty() ? print_trace_totals(store, style, view.wanted, out) : print_top_table(view, out);
  for (const std::string& line : view.missing) print_wrapped(out, 2, line);
  print_advice_in_brief(view_advice(job, view_kernels(store, collectives)), out);
  print_line(out, 2,
             "--page advice says what to do, --page details has all counters, and --page steps the other work.");
}

}  // namespace prof
