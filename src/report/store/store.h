#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "metrics/sections.h"
#include "protocol/message.h"
#include "report/store/database.h"

// This folder reads and writes the report, an SQLite file whose tables docs/schema.md describes. All SQL is here.
// Reports are a released format: a new format only appends tables or columns, and every earlier one stays readable.
namespace prof {

struct RunInfo {
  std::string run;
  std::string version;
  std::string command;
  std::string started;
  std::vector<Section> sections;
};

/// The time that the GPUs spent in kernels, copies or fills of one name, over all ranks of a trace.
struct TraceTotal {
  std::string kind;
  std::string name;
  uint64_t calls = 0;
  double total_ns = 0;
  double least_rank_ns = 0;
  double greatest_rank_ns = 0;
  int busiest_rank = 0;
};

/// One process's sampling of one GPU beside a trace. It comes without its blocks.
struct SampledGpu {
  int64_t id = 0;
  std::string run;
  Process process;
  GpuSamples gpu;
};

/// An event as the store keeps it. Reading it takes no sorting and no text.
struct StoredEvent {
  int64_t name = 0;  ///< `Store::event_named` looks this up.
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  std::optional<int64_t> queued_ns;
  std::vector<NcclCall> calls;
};

/// A rank of one run, and the host that it ran on.
struct RankHost {
  std::string run;
  int rank = 0;
  std::string host;
};

/// One report, which has at most one writer. Failures throw ReportError.
class Store {
 public:
  static constexpr int kFormatVersion = 7;
  using ReleaseVisitor = std::function<void(const std::vector<ArrivalRecord>&)>;
  /// It gets an event's track as `tracks` gives it. Each process's events come together: first its streams' in the
  /// order of their launches, and then its ranges.
  using EventTest = std::function<bool(const TracePart& track, const TraceEvent&)>;
  using Column = std::variant<std::vector<int64_t>, std::vector<double>, std::vector<std::string>>;

  /// Starts a report in an empty file that the caller has made. Until `finish_writing`, readers work on a copy.
  static Store create(const std::string& path);
  /// Starts a report in a file with no name, or in memory if no temporary folder takes one.
  static Store temporary();
  static Store in_memory();
  /// Opens a report for reading. It may have an earlier format.
  static Store open(const std::string& path);
  /// Returns the id of the report's run, or "" if the report has several runs or cannot be read.
  static std::string run_in(const std::string& path);

  /// Writes a finished copy into an empty file that the caller has made.
  void save_as(const std::string& path);
  void finish_writing() { database_.execute("PRAGMA journal_mode = DELETE"); }
  /// Makes sorting and temporary tables work without a disk. The first call drops any temporary tables.
  void sort_in_memory() { database_.execute("PRAGMA temp_store = MEMORY"); }

  /// Makes all of the changes or none. They are on the disk when it returns.
  void transaction(const std::function<void()>& changes);
  void add(const RunInfo& run);
  void add(const std::string& run, const Notice& notice);
  void remove_notice(const std::string& run, const std::string& text) {
    database_.run("DELETE FROM notices WHERE run = ? AND text = ?", run, text);
  }
  /// Replaces an earlier revision of the result, and does nothing if there is a later one.
  void add(const Result& result);
  void add(const Disassembly& code);
  void add(const std::string& run, const SourceFile& file);
  void add(const ArrivalRecord& arrival);
  void add(const TracePart& part);
  void add(const NcclChoice& choice);
  void add(const Coverage& coverage);
  void add(const TopRecord& record);
  /// If the process had another number before, all its records get the new one.
  void add(const RankRecord& record);
  /// Copies another report into this one.
  void add(Store& other) {
    add(other, other.runs(), [](const Result&) { return true; });
  }
  /// Copies another report, with `runs` in place of its own and only the results that `keep` accepts or changes.
  /// If there is an `EventTest`, only the events that it accepts are copied, with their tracks.
  void add(Store& other, const std::vector<RunInfo>& runs, const std::function<bool(Result&)>& keep,
           const EventTest& keep_event = nullptr);
  /// Removes the traces of the ranks that `keep` rejects.
  void keep_trace_of(const std::function<bool(int rank)>& keep);
  /// Removes only their sampled counters.
  void keep_samples_of(const std::function<bool(int rank)>& keep);
  /// Removes their traces and their results.
  void keep_ranks(const std::function<bool(int rank)>& keep);
  /// Says whether `keep_ranks` would leave a result or a trace.
  bool has_any_of(const std::function<bool(int rank)>& keep);

  uint64_t count() { return database_.value<uint64_t>("SELECT count(*) FROM results"); }
  /// Counts the complete results that lack some value for that reason.
  uint64_t count_lacking(std::string_view reason);
  bool empty() { return count() == 0 && !has_trace(); }
  bool has_trace() { return database_.value<bool>("SELECT 1 FROM events LIMIT 1"); }
  /// Says whether a trace has kernels that were recorded before format 7.
  bool has_unnamed_kernels() {
    return database_.value<bool>("SELECT 1 FROM event_names WHERE kind = 'kernel' AND symbol = 0 LIMIT 1");
  }
  bool has_simulated_results() { return database_.value<bool>("SELECT 1 FROM results WHERE simulated LIMIT 1"); }
  bool has_several_ranks();
  bool has_metrics_left_to_others() {
    return database_.value<bool>("SELECT 1 FROM metric_values WHERE reason = ? LIMIT 1", kLeftToOthers);
  }
  std::vector<RunInfo> runs();
  std::vector<std::pair<std::string, Notice>> notices();
  std::vector<RankRecord> processes();
  /// Returns every rank that the report knows of, by rank. Unlike `processes`, it serves all formats.
  std::vector<RankHost> rank_hosts();
  /// Returns how many ranks the largest NCCL communicator has, or 0. A report may hold only some of them.
  int64_t largest_communicator() {
    return database_.value(
        "SELECT max(ranks) FROM (SELECT ranks FROM communicators UNION SELECT ranks FROM event_calls)");
  }
  /// Returns each process's coverage without its `counts`, which are in Result::stands_for.
  std::vector<Coverage> coverages();
  bool has_top() { return database_.value<bool>("SELECT 1 FROM top_processes LIMIT 1"); }
  /// Returns them by run and rank.
  std::vector<TopRecord> top_records();
  /// Counts the launches that complete results stand for.
  uint64_t covered_launches();
  /// Returns every metric that some result has, sorted by name, each with the largest magnitude among its values.
  std::vector<Metric> largest_values();
  /// Returns no instructions if the function was not disassembled.
  std::vector<Instruction> instructions_of(const FunctionId& function);
  /// Returns a source file's text if the run embedded it.
  std::optional<std::string> source_text(const std::string& run, const std::string& path);
  /// Returns the sorted reasons for which any sampled warp was stalled.
  std::vector<std::string> stall_reasons();
  /// Returns the tracks by rank, without their events, each with its id for `for_each_event`.
  std::vector<std::pair<int64_t, TracePart>> tracks();
  /// Returns the totals with the most time first. Kernels go by that form of their names, or else by TraceEvent::name.
  std::vector<TraceTotal> trace_totals(std::optional<NameBase> base = std::nullopt);
  /// Looks up TraceEvent::symbol. Returns nothing for 0.
  std::optional<KernelName> kernel_name(uint64_t symbol);
  /// Returns the traced kernels' names by their TraceEvent::name. Kernels that differ only in scope share one.
  std::multimap<std::string, KernelName> traced_kernels();
  /// Looks up TraceEvent::ranges. Returns no ranges for 0.
  LaunchRanges launch_ranges(uint64_t id);
  /// Returns them by rank. Those that have no metrics were not sampled.
  std::vector<SampledGpu> sampled_gpus();
  /// Returns the GPU's first block of samples, or the first that starts after that time.
  std::optional<SampleBlock> next_samples(const SampledGpu& sampled, std::optional<int64_t> after_ns);
  int64_t first_event_ns() { return database_.value("SELECT min(start_ns) FROM events"); }
  int64_t first_arrival_ns() { return database_.value("SELECT min(ready_ns) FROM arrivals"); }

  /// Visits the results by rank, and then in the order of their first launches. Only one is in memory at a time.
  void for_each(const std::function<void(Result&)>& visit, bool unfinished_only = false);
  /// Visits the results of all ranks that share a gate or, if they have none, a kernel and a sequence number.
  /// `communicating_only` leaves out the results for which `communicates` is false.
  void for_each_gate(const std::function<void(std::vector<Result>&)>& visit, bool communicating_only = false);
  /// Visits the arrivals of each set of ranks that a gate released together, sorted by rank.
  void for_each_release(const ReleaseVisitor& visit);
  /// Visits only the releases of the launches behind the results with that gate.
  void for_each_release(const std::string& run, uint64_t gate, const ReleaseVisitor& visit);
  /// Visits a track's events by their start, and the outer one first where two start together.
  void for_each_event(int64_t track, const std::function<void(uint64_t sequence, TraceEvent&)>& visit);
  /// Visits a track's events in the order in which they were recorded, which is only roughly that of their starts.
  void for_each_stored_event(int64_t track, const std::function<void(const StoredEvent&)>& visit);
  uint64_t count_events(int64_t track) {
    return database_.value<uint64_t>("SELECT count(*) FROM events WHERE track = ?", track);
  }
  /// Returns an event with only a kind, a name, a detail and a symbol.
  TraceEvent event_named(int64_t name);
  /// Visits every column of every table. NULL reads as NaN or "". The texts of an untyped column come as NAME_text.
  void for_each_column(
      const std::function<void(const std::string& table, const std::string& name, const Column&)>& visit);

 private:
  explicit Store(Database database) : database_(std::move(database)) {}
  static Store start(const std::string& path, const char* pragmas);
  int64_t metric_id(const Metric& metric);
  int64_t track_id(const TracePart& part, Track::Kind kind, uint32_t number);
  int64_t event_name_id(const TraceEvent& event);
  int64_t range_set_id(uint64_t hash);
  void add(const KernelName& kernel);
  void add(const LaunchRanges& ranges);
  void add_event(int64_t track, uint64_t sequence, const TraceEvent& event);
  void add_metrics(int64_t id, const Result& result);
  void add_choices_of(Store& other);
  void add_times_of(Store& other, const EventTest& keep_event);
  void add_events_of(Store& other, const EventTest& keep_event);
  /// Reads rows with the columns of PROF_EVENT_ROWS.
  void visit_events(Query rows, const std::function<void(int64_t track, uint64_t sequence, TraceEvent&)>& visit);
  void add_samples(const TracePart& part);
  void add_samples_of(Store& other);

  Database database_;
  // These cache row ids, and are cleared when a transaction is rolled back.
  std::map<std::pair<std::string, std::string>, int64_t> metric_ids_;
  std::map<std::tuple<TraceEvent::Kind, std::string, std::string, uint64_t>, int64_t, std::less<>> event_name_ids_;
  std::map<uint64_t, int64_t> range_set_ids_;
  std::map<std::tuple<std::string, int, std::string, int, Track::Kind, uint32_t>, int64_t> track_ids_;
};

/// Completes the results of a run with --metric-distribution-groups. Each takes the metrics that it left to others from
/// the nearest rank that ran the same work, and becomes partial if it still lacks some. Throws ReportError.
void join_metric_groups(Store& store, const Formulas& formulas);

}  // namespace prof
