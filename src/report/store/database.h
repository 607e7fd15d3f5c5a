#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "model/result.h"

struct sqlite3;
struct sqlite3_stmt;

namespace prof {

struct ReportError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The file is no database, or a corrupt one.
struct DamagedReport : ReportError {
  using ReportError::ReportError;
};

/// False on a file system that has none, such as Lustre mounted with noflock.
bool has_file_locks(const std::string& path);

/// One run of a prepared statement. Values are always bound, never spliced into SQL.
class Query {
 public:
  explicit Query(sqlite3_stmt* statement) : statement_(statement) {}
  Query(Query&& other) noexcept;
  Query& operator=(Query&&) = delete;
  ~Query();

  void bind(std::string_view text);
  void bind(const std::string& text) { bind(std::string_view(text)); }
  void bind(const char* text) { bind(std::string_view(text)); }
  void bind(double number);
  void bind(std::monostate null);
  void bind(const Metric::Value& value);
  void bind(std::integral auto number) { bind_integer(static_cast<int64_t>(number)); }
  template <class T>
  void bind(const std::optional<T>& value) {
    value ? bind(*value) : bind(std::monostate());
  }

  /// Moves to the next row. False at the end.
  bool next();

  /// Fills the arguments from the row's next columns.
  template <class... Fields>
  void read(Fields&... fields) {
    ((get(fields), ++column_), ...);
  }

 private:
  void bind_integer(int64_t number);
  int64_t integer() const;
  bool is_null() const;
  void get(std::string& text) const;
  void get(double& number) const;
  void get(Metric::Value& value) const;
  template <std::integral T>
  void get(T& number) const {
    number = static_cast<T>(integer());
  }
  template <class T>
  void get(std::optional<T>& value) const {
    is_null() ? value.reset() : get(value.emplace());
  }

  sqlite3_stmt* statement_;
  int parameter_ = 0;
  int column_ = 0;
};

/// An SQLite connection. Every failure throws ReportError.
class Database {
 public:
  /// The file has to exist. An empty path makes a private temporary database.
  explicit Database(const std::string& path, bool read_only = false);

  void execute(const char* sql);

  /// The statement is prepared once for each string literal, so two runs of one literal cannot overlap.
  template <class... Values>
  Query query(const char* sql, const Values&... values) {
    Query run(prepare(sql));
    (run.bind(values), ...);
    return run;
  }

  template <class... Values>
  std::optional<int64_t> number(const char* sql, const Values&... values) {
    std::optional<int64_t> found;
    if (Query run = query(sql, values...); run.next()) run.read(found);
    return found;
  }

  /// Runs a statement that returns nothing, and gives the id of the last row inserted.
  template <class... Values>
  int64_t run(const char* sql, const Values&... values) {
    query(sql, values...).next();
    return last_row_id();
  }

 private:
  sqlite3_stmt* prepare(const char* sql);
  int64_t last_row_id() const;

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  std::map<const char*, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> statements_;
};

}  // namespace prof
