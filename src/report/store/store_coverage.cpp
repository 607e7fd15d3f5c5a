// The tables that say which launches the results stand for. A count goes on growing after its result is complete, so it
// has a table of its own.

#include "report/store/store.h"

namespace prof {

void Store::add(const Coverage& coverage) {
  const Process& process = coverage.process;
  database_.run("INSERT OR REPLACE INTO coverage VALUES (?, ?, ?, ?, ?, ?)", coverage.run, process.rank, process.host,
                process.pid, coverage.step_launches, coverage.launches);
  for (const auto& [sequence, launches] : coverage.counts) {
    database_.run("INSERT OR REPLACE INTO launch_counts VALUES (?, ?, ?, ?, ?, ?)", coverage.run, process.rank,
                  process.host, process.pid, sequence, launches);
  }
}

void Store::add_launch_count(const Result& result) {
  if (!result.stands_for) return;
  const Process& process = result.process;
  database_.run("INSERT OR IGNORE INTO launch_counts VALUES (?, ?, ?, ?, ?, ?)", result.run, process.rank, process.host,
                process.pid, result.sequence, result.stands_for);
}

void Store::read_launch_count(Result& result) {
  const Process& process = result.process;
  Query row = database_.query(
      "SELECT launches FROM launch_counts WHERE run = ? AND rank = ? AND host = ? AND pid = ? AND sequence = ?",
      result.run, process.rank, process.host, process.pid, result.sequence);
  if (row.next()) row.read(result.stands_for);
}

std::vector<Coverage> Store::coverages() {
  std::vector<Coverage> all;
  for (Query rows = database_.query("SELECT run, rank, host, pid, step_launches, launches FROM coverage ORDER BY rank");
       rows.next();) {
    Coverage& each = all.emplace_back();
    rows.read(each.run, each.process.rank, each.process.host, each.process.pid, each.step_launches, each.launches);
  }
  return all;
}

uint64_t Store::covered_launches() {
  return static_cast<uint64_t>(database_
                                   .number("SELECT sum(launches) FROM launch_counts JOIN results USING (run, rank, "
                                           "host, pid, sequence) WHERE status = 'complete'")
                                   .value_or(0));
}

}  // namespace prof
