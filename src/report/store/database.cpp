#include "report/store/database.h"

#include <fcntl.h>
#include <sqlite3.h>

#include <cmath>
#include <utility>

#include "base/descriptor.h"

namespace prof {
namespace {

constexpr int kBusyTimeoutMs = 10000;

void check(sqlite3* database, int status) {
  if (status == SQLITE_NOTADB || status == SQLITE_CORRUPT) throw DamagedReport(sqlite3_errmsg(database));
  if (status != SQLITE_OK) throw ReportError(sqlite3_errmsg(database));
}

}  // namespace

bool has_file_locks(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct flock question = {.l_type = F_RDLCK};
  return !file || fcntl(file.get(), F_GETLK, &question) == 0;
}

Query::Query(Query&& other) noexcept
    : statement_(std::exchange(other.statement_, nullptr)), parameter_(other.parameter_), column_(other.column_) {}

Query::~Query() { sqlite3_reset(statement_); }

void Query::bind(std::string_view text) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): SQLITE_TRANSIENT is such a cast.
  const auto copy = SQLITE_TRANSIENT;
  check(sqlite3_db_handle(statement_),
        sqlite3_bind_text64(statement_, ++parameter_, text.empty() ? "" : text.data(), text.size(), copy, SQLITE_UTF8));
}

void Query::bind(double number) { sqlite3_bind_double(statement_, ++parameter_, number); }
void Query::bind(std::monostate /*null*/) { sqlite3_bind_null(statement_, ++parameter_); }
void Query::bind_integer(int64_t number) { sqlite3_bind_int64(statement_, ++parameter_, number); }

void Query::bind(const Metric::Value& value) {
  std::visit([this](const auto& held) { this->bind(held); }, value);
}

void Query::bind(const Process& process) {
  bind(process.rank);
  bind(process.host);
  bind(process.pid);
}

bool Query::step() {
  column_ = 0;
  const int status = sqlite3_step(statement_);
  if (status != SQLITE_ROW && status != SQLITE_DONE) check(sqlite3_db_handle(statement_), status);
  return status == SQLITE_ROW;
}

int64_t Query::integer() const { return sqlite3_column_int64(statement_, column_); }
bool Query::is_null() const { return sqlite3_column_type(statement_, column_) == SQLITE_NULL; }
void Query::get(double& number) const { number = sqlite3_column_double(statement_, column_); }

void Query::get(std::string& text) const {
  const auto* bytes = reinterpret_cast<const char*>(sqlite3_column_text(statement_, column_));
  text.assign(bytes != nullptr ? bytes : "", static_cast<size_t>(sqlite3_column_bytes(statement_, column_)));
}

size_t Query::index_among(std::span<const std::string_view> names) const {
  std::string name;
  get(name);
  const auto found = std::ranges::find(names, name);
  if (found == names.end()) throw ReportError("it holds the unknown word '" + name + "'");
  return static_cast<size_t>(found - names.begin());
}

void Query::get(Process& process) {
  get(process.rank);
  ++column_;
  get(process.host);
  ++column_;
  get(process.pid);
}

void Query::get(Metric::Value& value) const {
  value = {};
  if (sqlite3_column_type(statement_, column_) == SQLITE_TEXT) {
    get(value.emplace<std::string>());
  } else if (const double number = sqlite3_column_double(statement_, column_); !is_null() && std::isfinite(number)) {
    value = number;
  }
}

Database::Database(const std::string& path, bool read_only) : handle_(nullptr, sqlite3_close_v2) {
  sqlite3* handle = nullptr;
  // The "./" keeps SQLite from giving a special meaning to a path such as "file:x" or ":memory:".
  const std::string name = path.empty() || path.starts_with('/') ? path : "./" + path;
  const int status = sqlite3_open_v2(name.c_str(), &handle, read_only ? SQLITE_OPEN_READONLY : SQLITE_OPEN_READWRITE,
                                     has_file_locks(name) ? nullptr : "unix-none");
  handle_.reset(handle);
  check(handle, status);
  sqlite3_busy_timeout(handle, kBusyTimeoutMs);
  // A report may come from a stranger, so SQLite must not run any code that it holds.
  for (const int feature :
       {SQLITE_DBCONFIG_ENABLE_TRIGGER, SQLITE_DBCONFIG_ENABLE_VIEW, SQLITE_DBCONFIG_TRUSTED_SCHEMA}) {
    sqlite3_db_config(handle, feature, 0, nullptr);
  }
}

void Database::execute(const char* sql) {
  check(handle_.get(), sqlite3_exec(handle_.get(), sql, nullptr, nullptr, nullptr));
}

sqlite3_stmt* Database::prepare(const char* sql) {
  if (const auto found = statements_.find(sql); found != statements_.end()) return found->second.get();
  sqlite3_stmt* statement = nullptr;
  check(handle_.get(), sqlite3_prepare_v2(handle_.get(), sql, -1, &statement, nullptr));
  statements_.try_emplace(sql, statement, sqlite3_finalize);
  return statement;
}

int64_t Database::last_row_id() const { return sqlite3_last_insert_rowid(handle_.get()); }

}  // namespace prof
