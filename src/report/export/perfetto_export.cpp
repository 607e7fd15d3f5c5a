#include "report/export/perfetto_export.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <utility>

#include "report/analysis/trace_view.h"

namespace prof {

// The Trace Event Format wants the events of a thread to nest, so each lane of a track becomes a thread of its own.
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
