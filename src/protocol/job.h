#pragma once

#include "protocol/agent.h"

// The messages between one `prof` and the head. A peer is a `prof` as the head sees it; the head's own is peer 0.
namespace prof {

/// A `prof` asks to join the job, and is answered by JobStart or JoinRejected.
struct PeerHello {
  std::string host;
  std::optional<int> rank;
  int peers = 0;
  Settings settings;
  std::string report;          ///< This is -o, with its macros expanded.
  std::string report_problem;  ///< Says why this `prof` could not write that report.
  std::string launcher_id;     ///< Tells one run of a launcher from another. It is empty unless the job has just one.
  bool has_launcher = false;   ///< A launcher will end the job if a rank fails or cannot start.
  uint64_t command_hash = 0;   ///< Covers the working folder and the program's command line, without their digits.
};

/// A `prof` passes an agent's message on to the head.
struct FromAgent {
  uint64_t process = 0;  ///< Each `prof` numbers its own agents, from 1.
  AgentEvent message;
};

/// An agent's connection has closed, or its `prof` has given up on it.
struct ProcessGone {
  uint64_t process = 0;
  bool silent = false;    ///< The agent has said nothing for all of --communicator-timeout.
  bool expected = false;  ///< Its `prof` was ending the program.
};

/// Asks for the head's time, and serves as a peer's heartbeat. The head or the node's relay answers it.
struct ClockQuery {
  int64_t asked_ns = 0;
};

struct ClockAnswer {
  int64_t asked_ns = 0;
  int64_t head_ns = 0;
  int64_t error_ns = 0;  ///< A relay's estimate of `head_ns` may be off by this much.
};

/// Under application replay, the peer's program has ended and could run again. NextRun answers it.
struct RunEnded {
  bool unfinished = false;  ///< Some result lacks passes.
  bool advanced = false;    ///< Some result got a pass in this run.
};

/// The peer's program has ended for good, and all its results are sent. JobDoneAck answers it.
struct PeerDone {
  bool failed = false;
};

/// A report is made of these.
using ReportRecord = std::variant<Result, Notice, Disassembly, SourceFile, ArrivalRecord, TracePart, NcclChoice,
                                  Coverage, RankRecord, TopRecord>;

/// The head confirms a measurement with Stored. Other records are not counted.
inline bool is_measurement(const ReportRecord& record) {
  return std::holds_alternative<Result>(record) || std::holds_alternative<TracePart>(record);
}

using CaptureRecord = std::variant<ReportRecord, FilterStats, CubinPart, PassFault, CaptureEnded>;
/// A `prof` on standby keeps nothing. It passes all that an agent finds on to the head, and so to the capturing
/// command.
struct FromCapture {
  uint64_t process = 0;
  CaptureRecord record;
};

/// A peer queues these until the head fetches them, so that no gate waits behind them. RunEnded and PeerDone are among
/// them because they must not overtake a record.
using Upload = std::variant<ReportRecord, FilterStats, RunEnded, PeerDone, FromCapture>;

/// The peer has queued this much, which the head may fetch with ChunkRequest.
struct UploadPending {
  uint64_t size_bytes = 0;
};

struct ChunkRequest {};

/// Carries the next part of a peer's queue, in which each encoded Upload is led by its length.
struct UploadChunk {
  std::string bytes;
  uint64_t left_bytes = 0;  ///< This much is still queued.
};

struct JobStart {
  std::string run;
  int peer = 0;
  bool merged = false;      ///< The head writes this peer's results.
  bool name_taken = false;  ///< The peer writes its own results, but another peer has the same report name.
  int64_t epoch_ns = 0;     ///< Adding this to the head's steady clock gives the job's time.
  int64_t age_ns = 0;       ///< The job has been running this long, which is 0 unless the peer has joined late.
};

/// The job does not start, or not with this peer.
struct JoinRejected {
  std::string reason;
  bool for_now = false;  ///< The head belongs to an earlier job that is ending, so the peer should try again.
};

/// The head answers an agent's Hello with its rank, of which `prof` makes an AgentConfig. It says this again whenever
/// it knows better, even if the process has ended by then.
struct RankAssigned {
  int rank = 0;
  RankSource source = RankSource::kLauncher;
  bool is_certain = true;  ///< If the number is only a guess, messages name the process by its pid.

  bool operator==(const RankAssigned&) const = default;
};

/// The head has a message for one of a `prof`'s agents.
struct ToAgent {
  uint64_t process = 0;
  std::variant<RankAssigned, Release, YieldRequest, StopProfiling, CostsRequest, TopChoice, StandbyOrder> message;
};

/// The head has this many of the peer's measurements on disk.
struct Stored {
  std::optional<uint64_t> records;  ///< There is no number if the head cannot save them.
};

struct NextRun {
  bool again = false;
};

/// The head says no more to a peer after this. It may come unasked, if the head leaves first.
struct JobDoneAck {
  uint64_t records_stored = 0;  ///< The head has this many of the peer's measurements on disk.
  bool degraded = false;
  std::optional<int> failed_rank;
  bool job_is_over = false;  ///< Every peer's program has ended, and its results are saved.
};

/// The head tells every `prof` of the job's course with these, its own included.
using JobUpdate = std::variant<JobStart, JoinRejected, ToAgent, Notice, Stored, NextRun, EndJob, JobDoneAck>;

}  // namespace prof
