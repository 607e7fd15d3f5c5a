#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "metrics/sections.h"
#include "model/message.h"
#include "report/database.h"

namespace prof {

struct RunInfo {
  std::string run;
  std::string version;
  std::string command;
  std::string started;
  std::vector<Section> sections;
};

/// A report: one SQLite file with one writer. docs/reports.md describes the tables. Failures throw ReportError.
class Store {
 public:
  static constexpr int kFormatVersion = 3;

  /// In an empty file that the caller has made, or with no path, in a temporary one.
  static Store create(const std::string& path = "");
  /// One that needs no disk.
  static Store in_memory();
  /// A report of an earlier format can be read, but not added to.
  static Store open(const std::string& path);

  /// All or nothing, and durable on return.
  void transaction(const std::function<void()>& changes);
  void add(const RunInfo& run);
  void add(const std::string& run, const Notice& notice);
  /// Replaces an earlier revision of the result, and is ignored if there is a later one.
  void add(const Result& result);
  void add(const Disassembly& code);
  void add(const std::string& run, const SourceFile& file);
  /// Joins another report into this one.
  void add(Store& other);
  /// The same, with `runs` in place of its own, and only the results that `keep` accepts. `keep` may change them.
  void add(Store& other, const std::vector<RunInfo>& runs, const std::function<bool(Result&)>& keep);

  uint64_t count();
  /// True if some result still lacks a metric that was left to other ranks.
  bool has_shares_to_join();
  std::vector<RunInfo> runs();
  std::vector<std::pair<std::string, Notice>> notices();
  /// Every metric that some result has, by name, with the largest magnitude among its numbers.
  std::vector<Metric> largest_values();
  /// Empty if the function was not disassembled.
  std::vector<Instruction> instructions_of(const FunctionId& function);
  /// Nothing unless the run embedded it.
  std::optional<std::string> source_text(const std::string& run, const std::string& path);
  /// The reasons for which any warp was found stalled, sorted.
  std::vector<std::string> stall_reasons();
  /// By rank, then in the order of their first launches; one at a time.
  void for_each(const std::function<void(Result&)>& visit, bool unfinished_only = false);

 private:
  explicit Store(const std::string& path) : database_(path) {}
  void create_tables();
  int64_t metric_id(const Metric& metric);
  void add_parts(int64_t id, const Result& result);
  void add_launch_parts(int64_t id, const Launch& launch);
  int64_t function_id(const FunctionId& function);
  void add_probed_parts(int64_t id, const Result& result);
  void add_code_of(Store& other);
  void read_probed_parts(int64_t id, Result& result);
  void read_parts(int64_t id, Result& result);
  void read_launch_parts(int64_t id, Launch& launch);

  Database database_;
  std::map<std::pair<std::string, std::string>, int64_t> metric_ids_;
};

}  // namespace prof
