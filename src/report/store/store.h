#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "metrics/sections.h"
#include "protocol/message.h"
#include "report/store/database.h"

namespace prof {

struct RunInfo {
  std::string run;
  std::string version;
  std::string command;
  std::string started;
  std::vector<Section> sections;
};

/// A report: one SQLite file with one writer. docs/schema.md describes the tables. Failures throw ReportError.
class Store {
 public:
  static constexpr int kFormatVersion = 5;

  /// In an empty file that the caller has made. Until `finish_writing`, a journal beside it tells readers to take a
  /// copy.
  static Store create(const std::string& path);
  /// In a file with no name, or in memory if no temporary folder takes one.
  static Store temporary();
  /// One that needs no disk.
  static Store in_memory();
  /// A report of an earlier format can be read, but not added to.
  static Store open(const std::string& path);
  /// The id of the report's run. Empty if it has several, or cannot be read.
  static std::string run_in(const std::string& path);
  /// With its journal.
  static void remove(const std::string& path);

  /// Writes a finished copy into an empty file that the caller has made.
  void save_as(const std::string& path);
  void finish_writing() { database_.execute("PRAGMA journal_mode = DELETE"); }

  /// From now on, sorting and temporary tables need no disk. The first call drops any temporary tables.
  void sort_in_memory() { database_.execute("PRAGMA temp_store = MEMORY"); }

  /// All or nothing, and durable on return.
  void transaction(const std::function<void()>& changes);
  void add(const RunInfo& run);
  void add(const std::string& run, const Notice& notice);
  void remove_notice(const std::string& run, const std::string& text) {
    database_.run("DELETE FROM notices WHERE run = ? AND text = ?", run, text);
  }
  /// Replaces an earlier revision of the result, and is ignored if there is a later one.
  void add(const Result& result);
  void add(const Disassembly& code);
  void add(const std::string& run, const SourceFile& file);
  void add(const ArrivalRecord& arrival_record);
  void add(const TracePart& part);
  void add(const NcclChoice& choice);
  void add(const Coverage& coverage);
  /// Joins another report into this one.
  void add(Store& other);
  /// The same, with `runs` in place of its own, and only the results that `keep` accepts. `keep` may change them.
  void add(Store& other, const std::vector<RunInfo>& runs, const std::function<bool(Result&)>& keep);

  uint64_t count();
  /// The complete results that lack some value for that reason.
  uint64_t count_lacking(std::string_view reason);
  /// It has neither results nor a trace.
  bool empty() { return count() == 0 && !has_trace(); }
  bool has_trace();
  /// Whether results or arrivals come from more than one.
  bool has_several_ranks();
  /// True if some result still lacks a metric that was left to other ranks.
  bool has_shares_to_join();
  std::vector<RunInfo> runs();
  std::vector<std::pair<std::string, Notice>> notices();
  /// With no counts: each result has its own.
  std::vector<Coverage> coverages();
  /// The launches that complete results stand for.
  uint64_t covered_launches();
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
  /// The results of all ranks that share a gate or, with none, a kernel and a number; by rank.
  void for_each_gate(const std::function<void(std::vector<Result>&)>& visit);
  /// The ranks that met at one launch, by rank: at all launches, or those of the results with that gate.
  using MeetingVisitor = std::function<void(const std::vector<ArrivalRecord>&)>;
  void for_each_meeting(const MeetingVisitor& visit);
  void for_each_meeting(const std::string& run, uint64_t gate, const MeetingVisitor& visit);
  /// Removes the trace of the other ranks.
  void keep_trace_of(const std::function<bool(int rank)>& keep);
  /// By rank, with no events. The numbers are for `for_each_event`.
  std::vector<std::pair<int64_t, TracePart>> tracks();
  /// By their start, the outer ones first.
  void for_each_event(int64_t track, const std::function<void(uint64_t sequence, TraceEvent&)>& visit);

  Database& database() { return database_; }

 private:
  explicit Store(Database database) : database_(std::move(database)) {}
  void create_tables();
  int64_t metric_id(const Metric& metric);
  void add_parts(int64_t id, const Result& result);
  void add_launch_parts(int64_t id, const Launch& launch);
  Result read_result(Query& row);
  void add_launch_count(const Result& result);
  void read_launch_count(Result& result);
  void add_choices_of(Store& other);
  void add_times_of(Store& other);
  int64_t track_id(const TracePart& part, Track::Kind kind, uint32_t number);
  int64_t function_id(const FunctionId& function);
  void add_probed_parts(int64_t id, const Result& result);
  void add_code_of(Store& other);
  void read_probed_parts(int64_t id, Result& result);
  void read_parts(int64_t id, Result& result);
  void read_launch_parts(int64_t id, Launch& launch);

  Database database_;
  std::map<std::pair<std::string, std::string>, int64_t> metric_ids_;
  std::map<std::tuple<TraceEvent::Kind, std::string, std::string>, int64_t> event_name_ids_;
  std::map<std::tuple<std::string, int, std::string, int, Track::Kind, uint32_t>, int64_t> track_ids_;
};

}  // namespace prof
