#include <map>
#include <tuple>

#include "report/text/grid.h"
#include "report/text/pages.h"

namespace prof {
namespace {

/// Returns a row for each device of each process, keyed by run.
std::map<std::string, std::vector<Cells>> participants(Store& store) {
  struct Participant {
    Cells cells;
    size_t results = 0;
  };
  std::map<std::tuple<std::string, int, std::string, int, int>, Participant> found;
  store.for_each([&](const Result& result) {
    const Process& process = result.process;
    const Device& device = result.device;
    Participant& participant = found[{result.run, process.rank, process.host, process.pid, device.index}];
    participant.cells = {std::to_string(process.rank), process.host,
                         std::to_string(process.pid),  process.program,
                         std::to_string(device.index), device.name,
                         device.compute_capability,    device.uuid,
                         yes_or_no(result.simulated),  std::to_string(++participant.results)};
  });
  std::map<std::string, std::vector<Cells>> rows;
  for (auto& [key, participant] : found) rows[std::get<0>(key)].push_back(std::move(participant.cells));
  return rows;
}

}  // namespace

void print_session(Store& store, const PageStyle& style, std::ostream& out) {
  const Cells run_names{"Run", "Started", "Version", "Command"};
  const Cells names{"Rank",        "Host Name", "Process ID",  "Program",   "Device",
                    "Device Name", "CC",        "Device UUID", "Simulated", "Results"};
  auto rows_of_run = participants(store);
  if (style.csv) print_csv_row(out, {run_names, names});
  for (const RunInfo& run : store.runs()) {
    const Cells facts{run.run, run.started, run.version, run.command};
    std::vector<Cells>& rows = rows_of_run[run.run];
    if (style.csv) {
      for (const Cells& row : rows) print_csv_row(out, {facts, row});
      continue;
    }
    for (size_t i = 0; i < facts.size(); ++i) print_line(out, i == 0 ? 0 : 2, run_names[i] + ": " + facts[i]);
    rows.insert(rows.begin(), names);
    print_grid(out, std::move(rows), 2);
  }
}

}  // namespace prof
