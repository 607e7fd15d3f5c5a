#include "report/store/store.h"

#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <span>

#include "report/store/live_copy.h"

namespace prof {
namespace {

constexpr int kApplicationId = 0x70726f66;  // "prof"
constexpr const char* kSchema =
#include "schema.inc"
    ;
/// From each earlier format to the next.
constexpr std::array<const char*, Store::kFormatVersion - 1> kUpgrades{
#include "formats.inc"
};
constexpr std::array<std::string_view, 4> kLevels{"info", "warning", "degraded", "error"};

#define PROF_RESULT_COLUMNS                                                                                        \
  "run, rank, host, pid, program, sequence, revision, device, device_uuid, device_name, compute_capability, "      \
  "kernel, demangled, mangled, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, context, stream, " \
  "stream_name, position, gate, replay_mode, passes_done, passes_total, simulated, note, status, range_mode"

/// In the order of the columns above, but for the last two.
template <class R>
auto plain_fields(R& r) {
  auto& l = r.launch;
  return std::tie(r.run, r.process.rank, r.process.host, r.process.pid, r.process.program, r.sequence, r.revision,
                  r.device.index, r.device.uuid, r.device.name, r.device.compute_capability, l.kernel.function,
                  l.kernel.demangled, l.kernel.mangled, l.grid.x, l.grid.y, l.grid.z, l.block.x, l.block.y, l.block.z,
                  l.shared_bytes, l.context, l.stream, l.stream_name, l.position, r.gate, r.replay_mode, r.passes_done,
                  r.passes_total, r.simulated, r.note);
}

template <class T>
T known(std::optional<T> value, const std::string& text) {
  if (!value) throw ReportError("it holds the unknown word '" + text + "'");
  return *value;
}

}  // namespace

Store Store::create(const std::string& path) {
  Store store{Database(path)};
  store.database_.execute("PRAGMA journal_mode = TRUNCATE");
  store.create_tables();
  return store;
}

// SQLite's own temporary databases put off their writes, and cannot be read once the disk is full.
Store Store::temporary() {
  const std::string path = make_temporary_file();
  if (path.empty()) return in_memory();
  try {
    Store store{Database(path)};
    store.database_.execute("PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF");
    unlink(path.c_str());
    store.create_tables();
    return store;
  } catch (const ReportError&) {
    unlink(path.c_str());
    return in_memory();
  }
}

Store Store::in_memory() {
  Store store{Database("")};
  store.database_.execute("PRAGMA cache_spill = OFF; PRAGMA journal_mode = MEMORY");
  store.sort_in_memory();
  store.create_tables();
  return store;
}

// The journal stays a rollback journal: a write-ahead log needs shared memory, which NFS and Lustre do not give.
void Store::create_tables() {
  database_.execute("PRAGMA foreign_keys = ON");
  transaction([&] {
    database_.execute(kSchema);
    database_.execute(("PRAGMA application_id = " + std::to_string(kApplicationId) +
                       "; PRAGMA user_version = " + std::to_string(kFormatVersion))
                          .c_str());
  });
}

Store Store::open(const std::string& path) try {
  if (access(path.c_str(), R_OK) != 0) throw ReportError(std::strerror(errno));
  if (!std::filesystem::is_regular_file(path)) throw ReportError("it is not a regular file");
  Store store(open_for_reading(path));
  if (store.database_.number("PRAGMA application_id") != kApplicationId) throw ReportError("it is not a prof report");
  const int64_t version = store.database_.number("PRAGMA user_version").value_or(0);
  if (version < 1 || version > kFormatVersion) {
    throw ReportError("it has format version " + std::to_string(version) + " and this prof reads versions up to " +
                      std::to_string(kFormatVersion) + "; use a newer prof");
  }
  std::string verdict;
  if (Query check = store.database_.query("PRAGMA quick_check(1)"); check.next()) check.read(verdict);
  if (verdict != "ok") throw ReportError("it is damaged (" + verdict + ")");
  if (version < kFormatVersion) store.sort_in_memory();
  for (const char* upgrade : std::span(kUpgrades).subspan(static_cast<size_t>(version) - 1))
    store.database_.execute(upgrade);
  // At the start of another transaction, SQLite would take the journal of a new report with this name for its own.
  store.database_.execute("BEGIN; SELECT count(*) FROM runs");
  return store;
} catch (const DamagedReport& error) {
  throw ReportError(std::string("it is damaged, or not a prof report (") + error.what() + ")");
}

std::string Store::run_in(const std::string& path) try {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return "";
  Database database = open_for_reading(path);
  std::string run;
  if (Query row = database.query("SELECT iif(count(*) = 1, min(run), '') FROM runs"); row.next()) row.read(run);
  return run;
} catch (const ReportError&) {
  return "";
}

void Store::remove(const std::string& path) {
  if (path.empty()) return;
  unlink(journal_of(path).c_str());
  unlink(path.c_str());
}

void Store::save_as(const std::string& path) {
  Store copy = create(path);
  copy.add(*this);
  copy.finish_writing();
}

void Store::transaction(const std::function<void()>& changes) {
  database_.execute("BEGIN");
  try {
    changes();
    database_.execute("COMMIT");
  } catch (const ReportError&) {
    metric_ids_.clear();
    event_name_ids_.clear();
    track_ids_.clear();
    try {
      database_.execute("ROLLBACK");
    } catch (const ReportError&) {
      // After some errors SQLite has rolled back by itself.
    }
    throw;
  }
}

void Store::add(const RunInfo& run) {
  database_.run("INSERT OR IGNORE INTO runs VALUES (?, ?, ?, ?)", run.run, run.version, run.command, run.started);
  for (const Section& section : run.sections) {
    for (const Section::Row& row : section.rows) {
      database_.run("INSERT OR IGNORE INTO section_rows (section, title, label, metric, run) VALUES (?, ?, ?, ?, ?)",
                    section.id, section.title, row.label, row.metric, run.run);
    }
  }
}

void Store::add(const std::string& run, const Notice& notice) {
  database_.run("INSERT OR IGNORE INTO notices (run, level, text) VALUES (?, ?, ?)", run,
                kLevels.at(static_cast<size_t>(notice.level)), notice.text);
}

void Store::add(const Result& result) {
  std::optional<int64_t> id;
  uint32_t revision = 0;
  const Process& process = result.process;
  if (Query earlier = database_.query(
          "SELECT id, revision FROM results WHERE run = ? AND rank = ? AND host = ? AND pid = ? AND sequence = ?",
          result.run, process.rank, process.host, process.pid, result.sequence);
      earlier.next()) {
    earlier.read(id, revision);
  }
  if (id && revision >= result.revision) return;
  if (id) database_.run("DELETE FROM results WHERE id = ?", id);
  const auto insert = [&](const auto&... fields) {
    return database_.run("INSERT INTO results (id, " PROF_RESULT_COLUMNS
                         ") VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
                         id, fields..., name_of(result.status), name_of(result.range_mode));
  };
  add_parts(std::apply(insert, plain_fields(result)), result);
  add_launch_count(result);
}

void Store::add(Store& other) {
  add(other, other.runs(), [](const Result&) { return true; });
}

void Store::add(Store& other, const std::vector<RunInfo>& runs, const std::function<bool(Result&)>& keep) {
  transaction([&] {
    for (const RunInfo& run : runs) add(run);
    for (const auto& [run, notice] : other.notices()) add(run, notice);
    add_code_of(other);
    add_choices_of(other);
    add_times_of(other);
    for (const Coverage& coverage : other.coverages()) add(coverage);
    other.for_each([&](Result& result) {
      if (keep(result)) add(result);
    });
  });
}

uint64_t Store::count() { return static_cast<uint64_t>(database_.number("SELECT count(*) FROM results").value_or(0)); }

uint64_t Store::count_lacking(std::string_view reason) {
  const auto count = database_.number(
      "SELECT count(DISTINCT id) FROM metric_values JOIN results ON id = result WHERE reason = ? AND status = "
      "'complete'",
      reason);
  return static_cast<uint64_t>(count.value_or(0));
}

bool Store::has_shares_to_join() {
  return database_.number("SELECT 1 FROM metric_values WHERE reason = ? LIMIT 1", kLeftToOthers).has_value();
}

std::vector<RunInfo> Store::runs() {
  std::vector<RunInfo> runs;
  for (Query rows = database_.query("SELECT run, version, command, started FROM runs ORDER BY rowid"); rows.next();) {
    RunInfo& run = runs.emplace_back();
    rows.read(run.run, run.version, run.command, run.started);
    for (Query parts = database_.query(
             "SELECT section, title, label, metric FROM section_rows WHERE run = ? ORDER BY id", run.run);
         parts.next();) {
      Section section;
      Section::Row row;
      parts.read(section.id, section.title, row.label, row.metric);
      if (run.sections.empty() || run.sections.back().id != section.id) run.sections.push_back(std::move(section));
      run.sections.back().rows.push_back(std::move(row));
    }
  }
  return runs;
}

std::vector<std::pair<std::string, Notice>> Store::notices() {
  std::vector<std::pair<std::string, Notice>> notices;
  for (Query rows = database_.query("SELECT run, level, text FROM notices ORDER BY id"); rows.next();) {
    auto& [run, notice] = notices.emplace_back();
    std::string level;
    rows.read(run, level, notice.text);
    const auto* found = std::find(kLevels.begin(), kLevels.end(), level);
    if (found != kLevels.end()) notice.level = static_cast<Notice::Level>(found - kLevels.begin());
  }
  return notices;
}

std::vector<Metric> Store::largest_values() {
  std::vector<Metric> metrics;
  for (Query rows = database_.query("SELECT name, max(unit), max(abs(value * 1.0)) FROM metrics JOIN metric_values ON "
                                    "id = metric GROUP BY name ORDER BY name");
       rows.next();) {
    Metric& metric = metrics.emplace_back();
    rows.read(metric.name, metric.unit, metric.value);
  }
  return metrics;
}

void Store::for_each(const std::function<void(Result&)>& visit, bool unfinished_only) {
  for (Query rows = database_.query("SELECT id, " PROF_RESULT_COLUMNS " FROM results WHERE NOT ? OR status = 'partial' "
                                    "ORDER BY rank, run, host, pid, sequence",
                                    unfinished_only);
       rows.next();) {
    Result result = read_result(rows);
    visit(result);
  }
}

void Store::for_each_gate(const std::function<void(std::vector<Result>&)>& visit) {
  const auto key = [](const Result& result) {
    return std::tuple(result.gate ? result.run : "", result.gate, result.gate ? 0 : result.sequence,
                      result.launch.kernel.function);
  };
  std::vector<Result> group;
  for (Query rows = database_.query("SELECT id, " PROF_RESULT_COLUMNS " FROM results ORDER BY gate IS NULL, "
                                    "iif(gate IS NULL, '', run), coalesce(gate, sequence), kernel, rank");
       rows.next();) {
    Result result = read_result(rows);
    if (!group.empty() && key(group.front()) != key(result)) {
      visit(group);
      group.clear();
    }
    group.push_back(std::move(result));
  }
  if (!group.empty()) visit(group);
}

Result Store::read_result(Query& row) {
  Result result;
  int64_t id = 0;
  std::string status;
  std::string range_mode;
  std::apply([&](auto&... fields) { row.read(id, fields..., status, range_mode); }, plain_fields(result));
  result.status = known(status_named(status), status);
  result.range_mode = known(range_mode_named(range_mode), range_mode);
  if (Query replay = database_.query("SELECT workload, reason FROM replays WHERE result = ?", id); replay.next()) {
    std::string workload;
    replay.read(workload, result.replay_reason);
    result.workload = known(workload_named(workload), workload);
  }
  read_parts(id, result);
  read_launch_count(result);
  return result;
}

}  // namespace prof
