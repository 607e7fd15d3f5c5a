#include "report/store/store.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <deque>
#include <filesystem>

namespace prof {
namespace {

constexpr int kApplicationId = 0x70726f66;  // "prof"
constexpr const char* kSchema =
#include "schema.inc"
    ;
/// Format N has the tables of schema.sql that come before the Nth of these.
constexpr std::array<const char*, Store::kFormatVersion - 1> kFirstMissingTables{"launch_sites", "replays",
                                                                                 "communicators", "launch_counts"};
constexpr std::array<std::string_view, 4> kLevels{"info", "warning", "degraded", "error"};

#define PROF_RESULT_COLUMNS                                                                                        \
  "run, rank, host, pid, program, sequence, revision, device, device_uuid, device_name, compute_capability, "      \
  "kernel, demangled, mangled, grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, context, stream, " \
  "stream_name, position, gate, replay_mode, passes_done, passes_total, simulated, note, status, range_mode"

/// Ties a result's fields to the columns above.
auto result_fields(auto& r) {
  auto& l = r.launch;
  return std::tie(r.run, r.process, r.process.program, r.sequence, r.revision, r.device.index, r.device.uuid,
                  r.device.name, r.device.compute_capability, l.kernel.function, l.kernel.demangled, l.kernel.mangled,
                  l.grid.x, l.grid.y, l.grid.z, l.block.x, l.block.y, l.block.z, l.shared_bytes, l.context, l.stream,
                  l.stream_name, l.position, r.gate, r.replay_mode, r.passes_done, r.passes_total, r.simulated, r.note,
                  r.status, r.range_mode);
}

/// Returns the SQL that makes the tables which an earlier format lacks. They are temporary, so the file stays as it is.
std::string stand_in_tables(size_t version) {
  std::string sql = kSchema;
  sql.erase(0, sql.find(fmt::format("CREATE TABLE {} (", kFirstMissingTables.at(version - 1))));
  for (size_t at = 0; (at = sql.find("CREATE TABLE", at)) != std::string::npos;) sql.replace(at, 6, "CREATE TEMP");
  return sql;
}

}  // namespace

Store Store::create(const std::string& path) {
  Store store{Database(path)};
  store.database_.execute("PRAGMA journal_mode = TRUNCATE");
  store.create_tables();
  return store;
}

// SQLite's own temporary databases are not used, as they put off their writes and become unreadable on a full disk.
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

// Reports use a rollback journal, because a write-ahead log needs shared memory, which NFS and Lustre do not give.
void Store::create_tables() {
  database_.execute("PRAGMA foreign_keys = ON");
  transaction([&] {
    database_.execute(kSchema);
    database_.execute(fmt::format("PRAGMA application_id = {}", kApplicationId).c_str());
    database_.execute(fmt::format("PRAGMA user_version = {}", kFormatVersion).c_str());
  });
}

Store Store::open(const std::string& path) try {
  if (access(path.c_str(), R_OK) != 0) throw ReportError(std::strerror(errno));
  if (!std::filesystem::is_regular_file(path)) throw ReportError("it is not a regular file");
  Store store(open_for_reading(path));
  if (store.database_.value("PRAGMA application_id") != kApplicationId) throw ReportError("it is not a prof report");
  const int64_t version = store.database_.value("PRAGMA user_version");
  if (version < 1 || version > kFormatVersion) {
    throw ReportError(fmt::format("it has format version {} and this prof reads versions up to {}; use a newer prof",
                                  version, kFormatVersion));
  }
  const auto health = store.database_.value<std::string>("PRAGMA quick_check(1)");
  if (health != "ok") throw ReportError("it is damaged (" + health + ")");
  if (version < kFormatVersion) {
    store.sort_in_memory();
    store.database_.execute(stand_in_tables(static_cast<size_t>(version)).c_str());
  }
  // All reading is one transaction. If a new report took this name, another transaction would take over its journal.
  store.database_.execute("BEGIN; SELECT count(*) FROM runs");
  return store;
} catch (const DamagedReport& error) {
  throw ReportError(std::string("it is damaged, or not a prof report (") + error.what() + ")");
}

std::string Store::run_in(const std::string& path) try {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) return "";
  return open_for_reading(path, true).value<std::string>("SELECT iif(count(*) = 1, min(run), '') FROM runs");
} catch (const ReportError&) {
  return "";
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
  database_
      .query("SELECT id, revision FROM results WHERE run = ? AND rank = ? AND host = ? AND pid = ? AND sequence = ?",
             result.run, result.process, result.sequence)
      .next(id, revision);
  if (id && revision >= result.revision) return;
  if (id) database_.run("DELETE FROM results WHERE id = ?", id);
  const auto insert = [&](const auto&... fields) {
    database_.run("INSERT INTO results (id, " PROF_RESULT_COLUMNS
                  ") VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
                  id, fields...);
  };
  std::apply(insert, result_fields(result));
  add_parts(database_.last_row_id(), result);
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

uint64_t Store::count_lacking(std::string_view reason) {
  return database_.value<uint64_t>(
      "SELECT count(DISTINCT id) FROM metric_values JOIN results ON id = result "
      "WHERE reason = ? AND status = 'complete'",
      reason);
}

bool Store::has_metrics_left_to_others() {
  return database_.value<bool>("SELECT 1 FROM metric_values WHERE reason = ? LIMIT 1", kLeftToOthers);
}

std::vector<RunInfo> Store::runs() {
  auto runs = database_.query("SELECT run, version, command, started FROM runs ORDER BY rowid")
                  .all(&RunInfo::run, &RunInfo::version, &RunInfo::command, &RunInfo::started);
  for (RunInfo& run : runs) {
    Query rows =
        database_.query("SELECT section, title, label, metric FROM section_rows WHERE run = ? ORDER BY id", run.run);
    Section section;
    for (Section::Row row; rows.next(section.id, section.title, row.label, row.metric);) {
      if (run.sections.empty() || run.sections.back().id != section.id) run.sections.push_back(section);
      run.sections.back().rows.push_back(row);
    }
  }
  return runs;
}

std::vector<std::pair<std::string, Notice>> Store::notices() {
  std::vector<std::pair<std::string, Notice>> notices;
  Query rows = database_.query("SELECT run, level, text FROM notices ORDER BY id");
  for (std::string run, level, text; rows.next(run, level, text);) {
    Notice& notice = notices.emplace_back(run, Notice{.text = text}).second;
    const auto* found = std::find(kLevels.begin(), kLevels.end(), level);
    if (found != kLevels.end()) notice.level = static_cast<Notice::Level>(found - kLevels.begin());
  }
  return notices;
}

std::vector<Metric> Store::largest_values() {
  Query rows = database_.query(
      "SELECT name, max(unit), max(abs(value * 1.0)) FROM metrics JOIN metric_values ON id = metric "
      "GROUP BY name ORDER BY name");
  return rows.all(&Metric::name, &Metric::unit, &Metric::value);
}

void Store::for_each(const std::function<void(Result&)>& visit, bool unfinished_only) {
  Query rows = database_.query("SELECT id, " PROF_RESULT_COLUMNS
                               " FROM results WHERE NOT ? OR status = 'partial' "
                               "ORDER BY rank, run, host, pid, sequence",
                               unfinished_only);
  while (auto result = next_result(rows)) visit(*result);
}

void Store::for_each_gate(const std::function<void(std::vector<Result>&)>& visit) {
  const auto key = [](const Result& result) {
    return std::tuple(result.gate ? result.run : "", result.gate, result.gate ? 0 : result.sequence,
                      result.launch.kernel.function);
  };
  std::vector<Result> group;
  Query rows = database_.query("SELECT id, " PROF_RESULT_COLUMNS
                               " FROM results ORDER BY gate IS NULL, "
                               "iif(gate IS NULL, '', run), coalesce(gate, sequence), kernel, rank");
  while (auto result = next_result(rows)) {
    if (!group.empty() && key(group.front()) != key(*result)) {
      visit(group);
      group.clear();
    }
    group.push_back(std::move(*result));
  }
  if (!group.empty()) visit(group);
}

std::optional<Result> Store::next_result(Query& rows) {
  Result result;
  int64_t id = 0;
  if (!std::apply([&](auto&... fields) { return rows.next(id, fields...); }, result_fields(result)))
    return std::nullopt;
  read_parts(id, result);
  return result;
}

void Store::for_each_column(const std::function<void(const std::string&, const std::string&, const Column&)>& visit) {
  std::deque<std::string> statements;  // They are cached by their addresses, so they have to outlive `copy`.
  Store copy = temporary();            // Its tables and columns are our own, so their names are safe to put into SQL.
  copy.add(*this);
  Query columns = copy.database_.query(
      "SELECT t.name, c.name, c.type, c.[notnull] OR c.pk FROM sqlite_master t, pragma_table_info(t.name) c "
      "WHERE t.type = 'table'");
  bool never_null = false;
  for (std::string table, name, type; columns.next(table, name, type, never_null);) {
    const auto read = [&]<class T>(const std::string& as, const std::string& expression, const T& missing) {
      // Read from an index, a column would come in a different order from the others.
      Query rows = copy.database_.query(
          statements.emplace_back(fmt::format("SELECT {} FROM {} NOT INDEXED", expression, table)).c_str());
      std::vector<T> values;
      for (std::optional<T> value; rows.next(value);) values.push_back(value.value_or(missing));
      visit(table, as, std::move(values));
    };
    if (type == "TEXT") {
      read(name, name, std::string());
    } else if (type == "INTEGER" && never_null) {
      read(name, name, int64_t{0});
    } else {
      read(name, fmt::format("iif(typeof({0}) = 'text', NULL, {0})", name), double{NAN});
    }
    if (type.empty()) read(name + "_text", fmt::format("iif(typeof({0}) = 'text', {0}, NULL)", name), std::string());
  }
}

}  // namespace prof
