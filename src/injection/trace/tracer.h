#pragma once

#include <functional>
#include <map>
#include <optional>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "injection/cuda/driver.h"
#include "injection/nvtx/range_log.h"
#include "injection/seam/rank.h"
#include "injection/support/mutex.h"
#include "injection/trace/activity_switch.h"
#include "injection/trace/launch_log.h"
#include "injection/trace/trace_labels.h"
#include "injection/trace/trace_window.h"

namespace prof {

/// Implements --trace: it sends CUPTI's activity records and the NVTX ranges to `prof`, and never holds up a launch. A
/// process has at most one at a time, and any thread may use it.
class Tracer {
 public:
  /// It sees each traced kernel before that is sent.
  using KernelListener = std::function<void(uint32_t context, uint32_t correlation_id, const TraceEvent&)>;

  Tracer(Rank& rank, TraceLabels& labels, Window& marks, KernelListener listener = {})
      : rank_(rank),
        labels_(labels),
        window_(rank.settings(), rank.job_began(), marks),
        listener_(std::move(listener)) {}
  /// Turns the records on if the window is open. Even if it throws CuptiError, CUPTI may call the object from then on.
  void start();
  /// Opens the window of a capture, from the rank's new start. No other thread may be using the tracer.
  void follow_start();
  /// Leaves later launches out.
  void close_window() { window_.close(); }
  /// Makes CUPTI and NVTX forget the process's tracer. Returns true once none of their threads is inside it.
  static bool disconnect();

  /// Call this before a launch or copy. It notes what the record will lack: the time, the NVTX ranges, and the
  /// context's handle and GPU. Returns why the call lies outside the window, if it does.
  std::optional<RejectReason> note_call(const DriverCall& call, bool is_graph);
  /// Call this too for a kernel or graph.
  void note_nccl_calls(const DriverCall& call, NumberedCalls calls);
  /// Returns what turns a time of CUPTI's into one of `prof`'s.
  int64_t cupti_offset_ns() const { return cupti_offset_ns_; }
  /// Call this after each cudaProfilerStart or cudaProfilerStop has changed the marks.
  void follow_marks();
  ActivitySwitch& activity() { return activity_; }

  enum class Occasion {
    kWait,  ///< The program has just waited for the GPU, and now waits for us.
    kTimer,
    kExit,  ///< The process or the window is ending, so unfinished records are flushed too.
  };
  /// Sends the events that have ended. They have left the process by the time it returns.
  void send(Occasion occasion);
  /// Sends what the program has just waited for, if that may be in the window.
  void after_wait();
  /// The agent's own thread calls this regularly. It sends, and turns the records off while the window is closed.
  void tick();
  /// True while the window is open, and until the GPU has done what was launched in it.
  bool expects_work(Instant now) const { return window_.is_open(now) || activity_.awaits_records(now); }
  /// Leaves later launches out. Once the earlier ones have had their time to end, it sends the rest, turns the records
  /// off for good, and returns true. It never waits for the GPU. Throws CuptiError.
  bool try_to_end();
  /// True once --duration is over or the trace was ended, and all has been sent.
  bool is_finished() const { return is_finished_; }

 private:
  struct Record {
    TraceEvent event;
    uint32_t device = 0;
    uint32_t context = 0;
    uint32_t correlation_id = 0;
    uint64_t node = 0;  ///< CUPTI's id of the graph node, if a graph ran it.
    std::shared_ptr<const KernelName> kernel;
    std::optional<LaunchLog::Launch> launch;
    bool is_wanted = true;
  };

  /// Says how the launches so far have fallen. kGap means that some were left out between two that were traced.
  enum class Course : uint8_t { kNoneTraced, kTracing, kPaused, kGap };
  struct Symbol {
    uint64_t id = 0;
    std::string short_name;
    std::shared_ptr<const KernelName> name;
  };

  /// Follows the launches in and out of the window, to know of gaps.
  void note_verdict(std::optional<RejectReason> rejected);
  /// Returns true if `note_call` has found the call to be in the window.
  bool is_wanted(const DriverCall& call) const;
  /// Returns true if the call with that correlation id was made before a capture began.
  bool precedes_capture(uint32_t correlation_id) const;
  /// Takes a CUpti_Activity from `receive_activity`.
  void keep(const void* raw);
  /// Gives a record what was noted of its launch. Returns false if it lies outside the window. The caller holds
  /// `mutex_`.
  bool label(Record& record);
  /// Does the part of that which is for a graph's node.
  bool label_node(Record& record);
  /// Returns true if all that the process launches now is traced.
  bool takes_all(Instant now) const { return window_.is_open(now) && !window_.tests_ranges(); }
  /// Ends a trace whose window has closed, once the wait for its records is over.
  void send_last();
  /// Tells the user what the trace lacks. Only the `last` call has the counts.
  void tell_gaps(bool last);
  void follow_cupti_clock();
  /// Adds to the part the tracks whose names have changed.
  void name_tracks(TracePart& part);
  void add(TraceEvent&& event, const Track& track, TracePart& part);
  /// Adds to the part what it has to say first of the record's kernel and ranges.
  void introduce(const Record& record, TracePart& part);
  void send_if_full(TracePart& part);
  void send_part(TracePart& part);

  Rank& rank_;
  TraceLabels& labels_;
  TraceWindow window_;
  const KernelListener listener_;
  const RangeLog::Test logs_range_ = [this] { return window_.admits_ranges(); };
  ActivitySwitch activity_;
  LaunchLog launches_;
  std::atomic<uint32_t> first_call_ = 0;  ///< This is the correlation id of the first call that was noted.
  std::atomic<uint64_t> unfinished_ = 0;
  std::atomic<uint64_t> dropped_ = 0;
  std::atomic<bool> has_other_client_ = false;
  std::atomic<Course> by_marks_ = Course::kNoneTraced;  ///< This one goes by cudaProfilerStart and cudaProfilerStop.
  std::atomic<Course> by_filters_ = Course::kNoneTraced;
  std::atomic<bool> has_left_out_after_stop_ = false;
  std::atomic<bool> has_heard_start_ = false;
  std::atomic<bool> is_finished_ = false;

  Mutex mutex_{LockLevel::kTraceRecords};
  std::vector<Record> records_;
  std::unordered_map<uint64_t, Symbol> symbols_;          ///< The key is a hash of the mangled name.
  std::unordered_map<uint64_t, std::string> shapes_;      ///< The key is a hash of the sizes.
  std::map<uint32_t, std::vector<NcclCall>> nccl_calls_;  ///< The key is the correlation id.
  std::map<uint32_t, GraphNumbers> graph_numbers_;        ///< The key is the correlation id.
  /// For the ranges of a graph's launch and those of a node's capture, this has the id of both, if the window admits
  /// it.
  std::map<std::pair<uint64_t, uint64_t>, std::optional<uint64_t>> node_ranges_;

  Mutex sending_{LockLevel::kTraceSending};
  std::map<std::pair<Track::Kind, uint32_t>, Track> tracks_;
  std::vector<Record> taken_;                ///< Trades places with `records_`, so that both keep their capacity.
  std::unordered_set<uint64_t> introduced_;  ///< These are the ids of the symbols and ranges that have been sent.
  size_t part_bytes_ = 0;                    ///< This is about the size of the part that is being filled.
  uint64_t sent_ = 0;
  std::atomic<int64_t> cupti_offset_ns_ = 0;
};

}  // namespace prof
