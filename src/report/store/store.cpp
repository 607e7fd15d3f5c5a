#include "report/store/store.h"

#include <fmt/format.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cmath>
#include <cstring>
#include <filesystem>

namespace prof {
namespace {

constexpr int kApplicationId = 0x70726f66;  // "prof"
constexpr const char* kSchema =
#include "schema.inc"
    ;
/// Format N has the tables of schema.sql that come before the Nth of these.
constexpr std::array<const char*, Store::kFormatVersion - 1> kFirstMissingTables{
    "launch_sites", "replays", "communicators", "launch_counts", "processes", "kernel_names"};
/// Formats 4 to 6 have these tables without their last columns. A temporary view hides the table of the same name.
constexpr const char* kWidenedTraceTables = R"(
    CREATE TEMP VIEW tracks AS SELECT *, '' AS device_uuid FROM main.tracks;
    CREATE TEMP VIEW event_names AS SELECT *, 0 AS symbol FROM main.event_names;
    CREATE TEMP VIEW events AS SELECT *, NULL AS queued_ns, NULL AS range_set, 0 AS calls FROM main.events)";
constexpr std::array<std::string_view, 4> kLevels{"info", "warning", "degraded", "error"};

/// Returns the SQL that makes the tables which an earlier format lacks. They are temporary, so the file stays as it is.
std::string stand_in_tables(size_t version) {
  std::string sql = kSchema;
  sql.erase(0, sql.find(fmt::format("CREATE TABLE {} (", kFirstMissingTables.at(version - 1))));
  for (size_t at = 0; (at = sql.find("CREATE TABLE", at)) != std::string::npos;) sql.replace(at, 6, "CREATE TEMP");
  return sql;
}

}  // namespace

// Reports use a rollback journal, because a write-ahead log needs shared memory, which NFS and Lustre do not give.
Store Store::create(const std::string& path) { return start(path, "PRAGMA journal_mode = TRUNCATE"); }

// SQLite's own temporary databases are not used, as they put off their writes and become unreadable on a full disk.
Store Store::temporary() try {
  const TemporaryFile file;
  return file.path.empty() ? in_memory() : start(file.path, "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF");
} catch (const ReportError&) {
  return in_memory();
}

Store Store::in_memory() {
  return start("", "PRAGMA cache_spill = OFF; PRAGMA journal_mode = MEMORY; PRAGMA temp_store = MEMORY");
}

Store Store::start(const std::string& path, const char* pragmas) {
  Store store{Database(path)};
  store.database_.execute(pragmas);
  store.database_.execute("PRAGMA foreign_keys = ON");
  store.transaction([&] {
    store.database_.execute(kSchema);
    store.database_.run(fmt::format("PRAGMA application_id = {}", kApplicationId));
    store.database_.run(fmt::format("PRAGMA user_version = {}", kFormatVersion));
  });
  return store;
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
  if (version >= 4 && version <= 6) store.database_.add_temporary_views(kWidenedTraceTables);
  // All reading is one transaction. If a new report took this name, another transaction would take over its journal.
  store.database_.execute("BEGIN; SELECT count(*) FROM runs");
  return store;
} catch (const DamagedReport& error) {
  throw ReportError(std::string("it is compressed or damaged, or not a prof report (") + error.what() + ")");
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
    range_set_ids_.clear();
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

void Store::add(Store& other, const std::vector<RunInfo>& runs, const std::function<bool(Result&)>& keep,
                const EventTest& keep_event) {
  transaction([&] {
    for (const RunInfo& run : runs) add(run);
    for (const auto& [run, notice] : other.notices()) add(run, notice);
    Query functions = other.database_.query("SELECT module, name FROM functions");
    for (FunctionId function; functions.next(function.module, function.name);)
      add(Disassembly{function, other.instructions_of(function)});
    Query files = other.database_.query("SELECT run, path, text FROM source_files");
    for (std::string run, path, text; files.next(run, path, text);) add(run, SourceFile{path, text});
    for (const RankRecord& record : other.processes()) add(record);
    add_choices_of(other);
    add_times_of(other, keep_event);
    for (const Coverage& coverage : other.coverages()) add(coverage);
    for (const TopRecord& record : other.top_records()) add(record);
    other.for_each([&](Result& result) {
      if (keep(result)) add(result);
    });
  });
}

void Store::add(const std::string& run, const SourceFile& file) {
  database_.run("INSERT OR IGNORE INTO source_files VALUES (?, ?, ?)", run, file.path, file.text);
}

std::optional<std::string> Store::source_text(const std::string& run, const std::string& path) {
  return database_.value<std::optional<std::string>>("SELECT text FROM source_files WHERE run = ? AND path = ?", run,
                                                     path);
}

// A launch count goes on growing after its result is complete, so the counts have a table of their own.
void Store::add(const Coverage& coverage) {
  const auto& [run, process, step_launches, launches, counts] = coverage;
  database_.run("INSERT OR REPLACE INTO coverage VALUES (?, ?, ?, ?, ?, ?)", run, process, step_launches, launches);
  for (const auto& [sequence, count] : counts)
    database_.run("INSERT OR REPLACE INTO launch_counts VALUES (?, ?, ?, ?, ?, ?)", run, process, sequence, count);
}

std::vector<Coverage> Store::coverages() {
  return database_.query("SELECT run, rank, host, pid, step_launches, launches FROM coverage ORDER BY rank")
      .all(&Coverage::run, &Coverage::process, &Coverage::step_launches, &Coverage::launches);
}

uint64_t Store::covered_launches() {
  return database_.value<uint64_t>(
      "SELECT sum(launches) FROM launch_counts JOIN results USING (run, rank, host, pid, sequence) "
      "WHERE status = 'complete'");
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

void Store::for_each_column(const std::function<void(const std::string&, const std::string&, const Column&)>& visit) {
  Store copy = temporary();  // Its tables and columns are our own, so their names are safe to put into SQL.
  copy.add(*this);
  Query columns = copy.database_.query(
      "SELECT t.name, c.name, c.type, c.[notnull] OR c.pk FROM sqlite_master t, pragma_table_info(t.name) c "
      "WHERE t.type = 'table'");
  bool never_null = false;
  for (std::string table, name, type; columns.next(table, name, type, never_null);) {
    const auto read = [&]<class T>(const std::string& as, const std::string& expression, const T& missing) {
      // Read from an index, a column would come in a different order from the others.
      Query rows = copy.database_.query(fmt::format("SELECT {} FROM {} NOT INDEXED", expression, table));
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
