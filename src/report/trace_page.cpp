#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "model/text.h"
#include "report/grid.h"
#include "report/pages.h"
#include "report/trace_view.h"

namespace prof {

void print_trace_summary(Store& store, const PageStyle& style, std::ostream& out) {
  constexpr size_t kMostRows = 25;
  TraceView view(store);
  const std::vector<TraceView::Total> totals = view.totals();
  const bool simulated =
      std::any_of(view.rows().begin(), view.rows().end(), [](const auto& row) { return row.simulated; });
  const auto time = [&](double nanoseconds) {
    return style.csv ? fmt::format("{:.0f}", nanoseconds) : format_time(nanoseconds);
  };
  std::vector<Cells> rows{{"Name", "Kind", "Calls", "Total", "Mean", "Least On A Rank", "Most On A Rank", "That Rank"}};
  if (style.csv) rows.back().emplace_back("Simulated");
  for (const TraceView::Total& total : totals) {
    if (!style.csv && rows.size() > kMostRows) break;
    rows.push_back({style.csv ? total.name : abridged(total.name, 60), total.kind, std::to_string(total.calls),
                    time(total.total_ns), time(total.total_ns / static_cast<double>(total.calls)),
                    time(total.least_rank_ns), time(total.greatest_rank_ns), std::to_string(total.busiest_rank)});
    if (style.csv) rows.back().emplace_back(simulated ? "yes" : "no");
  }
  if (style.csv) return print_rows(out, rows, true);
  print_line(out, 0, "Trace: where the GPUs' time went");
  if (simulated) print_line(out, 2, kSimulatedRemark);
  print_grid(out, std::move(rows), 2, 2);
  if (totals.size() > kMostRows) print_line(out, 2, fmt::format("--csv has all {} names.", totals.size()));
  print_line(out, 2, "Profile a kernel with -k NAME. --html and --export-trace give the timeline.");
}

// The Trace Event Format, whose events on one thread have to nest.
void write_perfetto(Store& store, std::ostream& out) {
  using Object = nlohmann::ordered_json;
  TraceView view(store);
  const char* separator = "\n";
  const auto write = [&](const Object& event) {
    out << std::exchange(separator, ",\n") << event.dump(-1, ' ', true, Object::error_handler_t::replace);
  };
  size_t process = 0;
  size_t threads = 0;
  const auto label = [&](const char* what, size_t thread, const Object& arguments) {
    write({{"ph", "M"}, {"name", what}, {"pid", process}, {"tid", thread}, {"args", arguments}});
  };
  out << R"({"displayTimeUnit":"ns","traceEvents":[)";
  for (size_t index = 0; index < view.rows().size(); ++index) {
    const TraceView::Row& row = view.rows()[index];
    if (index == 0 || row.process != view.rows()[index - 1].process) {
      process = ++threads;
      label("process_name", process,
            {{"name", fmt::format("Rank {} on {}, process {}{}", row.process.rank, row.process.host, row.process.pid,
                                  row.simulated ? " (simulated)" : "")}});
      label("process_sort_index", process, {{"sort_index", process}});
    }
    std::vector<size_t> lanes;
    view.for_each_event(index, true, [&](const TraceEvent& event, size_t lane) {
      if (lane == lanes.size()) {
        lanes.push_back(++threads);
        label("thread_name", threads, {{"name", row.title + (lane > 0 ? fmt::format(", lane {}", lane + 1) : "")}});
        label("thread_sort_index", threads, {{"sort_index", threads}});
      }
      Object arguments = Object::object();
      if (!event.detail.empty()) arguments["detail"] = event.detail;
      if (event.bytes) arguments["bytes"] = *event.bytes;
      write({{"ph", "X"},
             {"name", event.name},
             {"cat", name_of(event.kind)},
             {"pid", process},
             {"tid", lanes.at(lane)},
             {"ts", time_between(view.start_ns(), event.start_ns) / 1000},
             {"dur", static_cast<double>(event.duration_ns) / 1000},
             {"args", std::move(arguments)}});
    });
  }
  out << "\n]}\n";
}

}  // namespace prof
