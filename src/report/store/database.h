#pragma once

#include <concepts>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "model/result.h"

struct sqlite3;
struct sqlite3_stmt;

namespace prof {

struct ReportError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// SQLite found that the file is not a database, or is corrupt.
struct DamagedReport : ReportError {
  using ReportError::ReportError;
};

/// Returns false on a file system that has no locks, such as Lustre mounted with noflock.
bool has_file_locks(const std::string& path);

/// One execution of a prepared statement. Values are always bound, never spliced into SQL.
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
  /// A process takes three parameters or columns: its rank, host and pid.
  void bind(const Process& process);
  void bind(std::integral auto number) { bind_integer(static_cast<int64_t>(number)); }
  void bind(NamedEnum auto value) { bind(name_of(value)); }
  template <class T>
  void bind(const std::optional<T>& value) {
    value ? bind(*value) : bind(std::monostate());
  }

  /// Moves to the next row and reads its first columns into the arguments. Returns false if there are no more rows.
  template <class... Fields>
  bool next(Fields&... fields) {
    const bool has_row = step();
    if (has_row) ((get(fields), ++column_), ...);
    return has_row;
  }

  /// Returns a struct for each row. The columns go into the given members, in order.
  template <class Row, class... Fields>
  std::vector<Row> all(Fields Row::*... members) {
    std::vector<Row> rows;
    for (Row row{}; next(row.*members...);) rows.push_back(row);
    return rows;
  }

 private:
  bool step();
  void bind_integer(int64_t number);
  int64_t integer() const;
  size_t index_among(std::span<const std::string_view> names) const;
  bool is_null() const;
  void get(std::string& text) const;
  void get(double& number) const;
  void get(Metric::Value& value) const;
  void get(Process& process);
  template <std::integral T>
  void get(T& number) const {
    number = static_cast<T>(integer());
  }
  template <NamedEnum T>
  void get(T& value) const {
    const auto names = value_names(value);
    value = static_cast<T>(index_among(names));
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

  /// Statements are cached by the address of `sql`, so two queries of one string literal must not be alive at once.
  Query query(const char* sql, const auto&... values) {
    Query run(prepare(sql));
    (run.bind(values), ...);
    return run;
  }

  /// Returns the first column of the first row, or T() if there is no row.
  template <class T = int64_t>
  T value(const char* sql, const auto&... values) {
    T found{};
    query(sql, values...).next(found);
    return found;
  }

  void run(const char* sql, const auto&... values) { query(sql, values...).next(); }
  int64_t last_row_id() const;

 private:
  sqlite3_stmt* prepare(const char* sql);

  std::unique_ptr<sqlite3, int (*)(sqlite3*)> handle_;
  std::map<const char*, std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)>> statements_;
};

}  // namespace prof
