#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "model/filter_stats.h"
#include "model/result.h"
#include "model/settings.h"
#include "model/timing.h"

// Everything that agents, `prof`s and the head say to each other.
namespace prof {

/// Raise it with any change to this file. It is the first byte of every message.
inline constexpr uint8_t kProtocolVersion = 6;

// ---- From an agent ----

struct Hello {
  int pid = 0;
  std::string program;
  std::string host;
  std::optional<int> rank;  ///< What the launcher says.
  std::string launch;       ///< Tells one launcher's run from another's.
  int siblings = 1;         ///< The ranks to expect under the same `prof`, this one included.
};

/// The process has become rank `comm_rank` of an NCCL communicator.
struct CommunicatorJoined {
  uint64_t communicator = 0;
  int size = 0;
  int comm_rank = 0;
};

/// The process has offered device memory to others. Whoever opens it computes the same `handle`.
struct MemoryExported {
  uint64_t handle = 0;
};

/// The process has opened such memory.
struct MemoryImported {
  uint64_t handle = 0;
};

/// The process has freed memory that it had exported, or closed memory that it had imported.
struct MemoryReleased {
  uint64_t handle = 0;
};

/// The ranks that a launch has to meet, in the terms that an agent knows.
struct Group {
  enum class Kind : uint8_t { kAlone, kEveryone, kCommunicator, kPointToPoint, kPeerMemory };

  /// The handle of memory whose owner an agent cannot name.
  static constexpr uint64_t kUnknownOwner = 0;

  Kind kind = Kind::kAlone;
  uint64_t communicator = 0;
  std::vector<int> comm_ranks;    ///< kPointToPoint: the peers within the communicator.
  std::vector<uint64_t> handles;  ///< kPeerMemory: what the arguments point into.

  bool operator==(const Group&) const = default;
};

enum class Intent : uint8_t {
  kSyncOnly,  ///< Nothing to measure here.
  kOpen,      ///< Would open a result.
  kContinue,  ///< Has an unfinished result for this work.
};

/// Whether a rank can run a launch again, from memory that it has saved.
struct ReplayCapability {
  enum class Kind : uint8_t {
    kNever,
    kAlone,     ///< It shares no memory.
    kEither,    ///< It shares some, but can leave that alone.
    kTogether,  ///< Only in step with all that share its memory.
  };

  Kind kind = Kind::kNever;
  std::string obstacle;   ///< Why never, or why not further. Empty if the mode has no use for it.
  bool one_pass = false;  ///< The launch itself will do, if the rank gets the counters.

  bool operator==(const ReplayCapability&) const = default;
};

/// At a gate, or at a step of the kernel replay that a gate began.
struct Arrival {
  uint64_t ticket = 0;  ///< 0: the launch has gone ahead and wants no answer.
  std::string kernel;
  Group group;
  bool firm = false;
  Intent intent = Intent::kSyncOnly;
  bool ready = false;  ///< The device's earlier work has drained.
  std::string device;  ///< UUID.
  uint32_t context = 0;
  bool sync_only = false;  ///< --ranks or --devices leaves the launch out.
  ReplayCapability capability;
  uint64_t replay = 0;               ///< If set, this is a step of that replay, and kContinue asks for another pass.
  uint64_t barrier = 0;              ///< If set, this is no gate, and the rank is ready for that line-up.
  bool wants_start_barrier = false;  ///< The launch should start at the same instant on all ranks.
  bool can_wait_at_exit = false;     ///< The rank can wait for the others after the launch.
  int64_t lead_ns = 0;               ///< How long an answer takes to reach it.
  uint64_t launches = 1;  ///< With no ticket: how many such launches have gone ahead since the rank last said so.
  /// The rank has unfinished results elsewhere in its step, so the group should go on meeting at this launch.
  bool mid_step = false;
  /// If it has the GPU's counters, it keeps them, even with nothing to measure here: a handover would cut its batch.
  bool keeps_counters = false;
  /// The work's result is complete, and wants its passes again. Ranks on the same GPU that lack a pass come first.
  bool retakes = false;

  bool operator==(const Arrival&) const = default;
};

/// Whether they differ in nothing but whose they are: the ticket's number, the device, the context and the lead.
bool is_alike(const Arrival& one, const Arrival& other);

/// Application replay: asks the agent's own `prof` what earlier runs know of a launch.
struct ResumeQuery {
  uint64_t ticket = 0;
  uint64_t match_key = 0;  ///< Equal for launches that --app-replay-match cannot tell apart.
  std::string description;
  std::string chip;
};

/// The counters of a result's first `passes`, to keep for the next run.
struct SavedCounters {
  uint64_t slot = 0;
  uint32_t passes = 0;
  std::string image;
};

/// A part of a module that has counted instructions. The parts come in order.
struct CubinPart {
  uint32_t module = 0;
  uint64_t offset = 0;
  std::string bytes;
};

/// A kernel has failed during the pass for these metrics.
struct PassFault {
  std::string text;
  std::vector<std::string> metrics;
};

/// The context no longer holds the device's counters.
struct Yielded {
  std::string device;
  uint32_t context = 0;
};

/// The program has launched its first kernel, selected or not.
struct Launched {};

/// -c is reached and every result is closed.
struct Finished {};

struct AgentExit {
  bool started_mpi = false;
};

// ---- To an agent ----

struct AgentConfig {
  int rank = 0;
  Settings settings;  ///< Filled in by the agent's own `prof`, as are the rest.
  int64_t now_ns = 0;
  int launcher_pid = 0;  ///< If set, the job is over once both `prof` and that process have ended.
};

struct Release {
  uint64_t ticket = 0;
  std::optional<uint64_t> gate;
  bool open = false;          ///< Ranks that asked to may open a result.
  bool collect = false;       ///< It is this rank's turn with the counters.
  bool complete = false;      ///< The whole group was there and ready, so the launch may block.
  uint64_t replay = 0;        ///< If set, the rank begins or goes on with that kernel replay.
  bool together = false;      ///< All ranks of the replay restore and launch in every pass.
  std::string obstacle;       ///< Why there is no replay, or no more.
  int64_t release_id = 0;     ///< If set, other ranks were released too.
  uint64_t barrier = 0;       ///< If set, the rank joins that line-up once it is set up for the launch.
  uint64_t exit_barrier = 0;  ///< The same after the launch.
  int64_t at_ns = 0;          ///< If set, when to go on.
  int64_t lead_ns = 0;        ///< How long before that this was sent.
  bool idle = false;          ///< No rank at the gate has anything to measure, here or elsewhere in its step.
  bool shares_gpu = false;    ///< Another process of the job runs on the rank's GPU.

  bool operator==(const Release&) const = default;
};

struct ResumeState {
  uint64_t ticket = 0;
  uint64_t slot = 0;             ///< The launch's number in all runs. 0: it has nothing to measure.
  std::optional<Result> result;  ///< Nothing in the first run.
  SavedCounters counters;
};

/// Another process wants the counters that `context` holds.
struct YieldRequest {
  uint32_t context = 0;
  uint64_t ticket = 0;  ///< If set, that gate is waiting for the answer.
};

/// Profiling is over, or in place of a AgentConfig, the process is not a target: let the program run.
struct StopProfiling {};

// ---- Between a `prof` and the head ----

struct PeerHello {
  std::string host;
  std::optional<int> rank;
  int peers = 0;
  Settings settings;
  std::string report;          ///< -o after its macros.
  std::string report_problem;  ///< Why this `prof` could not write it.
  std::string launch;          ///< Tells one launcher's run from another's. Empty if the job has several, or none.
  bool has_launcher = false;   ///< Then that ends the job if a rank fails or cannot start.
  uint64_t command = 0;        ///< A hash of the working folder and the program's command line, without their digits.
};

struct JobStart {
  std::string run;
  int peer = 0;
  bool merged = false;      ///< The head writes this peer's results.
  bool name_taken = false;  ///< Not merged, and another peer has the same report name.
  int64_t epoch_ns = 0;     ///< Turns the head's steady clock into the job's.
};

/// A peer's heartbeat. The head, or the node's relay, sends it back with the head's time.
struct ClockQuery {
  int64_t asked_ns = 0;
  int64_t head_ns = 0;
  int64_t error_ns = 0;  ///< Of the relay's own estimate.
};

/// The peer has that much for the report. The head fetches it a slice at a time, so that gates never queue behind it.
struct UploadPending {
  uint64_t size_bytes = 0;
};

struct ChunkRequest {};

/// The next part of a stream of messages, each led by its length.
struct UploadChunk {
  std::string bytes;
  uint64_t left_bytes = 0;  ///< Offers the rest.
};

/// The arrivals of several agents of a node, where they are alike.
struct NodeArrival {
  struct Caller {
    int peer = 0;
    uint64_t process = 0;
    std::string device;
    uint32_t context = 0;

    bool operator==(const Caller&) const = default;
  };

  Arrival arrival;  ///< Any one of them, with the longest lead.
  std::vector<uint64_t> tickets;
  std::vector<Caller> callers;  ///< One for each ticket; or none, if they are those of the node's last such message.
};

/// The same the other way.
struct NodeRelease {
  struct Recipient {
    int peer = 0;
    uint64_t process = 0;
    uint64_t ticket = 0;
    bool collect = false;
  };

  Release release;
  std::vector<Recipient> recipients;
};

/// The relay has heard from these.
struct NodeHeartbeat {
  std::vector<int> peers;
};

/// All that a node's relay has for the head, or the head for the `prof`s of that node.
struct Bundle {
  /// In place of a `prof`: the message is for or from several.
  static constexpr uint64_t kWholeNode = UINT64_MAX;

  struct Part {
    uint64_t link = 0;  ///< The `prof`, as the relay numbers them; 0 is the relay itself.
    std::string bytes;  ///< A message, or nothing if the link has closed.
  };

  std::vector<Part> parts;
};

/// The job does not start, or not with this peer.
struct JoinRejected {
  std::string reason;
  bool for_now = false;  ///< The head is that of an earlier job, which is ending.
};

/// The agent's connection has closed.
struct ProcessGone {
  bool silent = false;    ///< Not closed: it has said nothing for the whole timeout.
  bool expected = false;  ///< Its `prof` was ending the program.
};

/// Application replay: the peer's program has ended, and it could run it again. Otherwise it says PeerDone.
struct RunEnded {
  bool unfinished = false;  ///< Some result lacks passes.
  bool advanced = false;    ///< Some result got one.
};

struct NextRun {
  bool again = false;
};

/// The peer's program has ended and all its results are sent.
struct PeerDone {
  bool failed = false;
};

/// How many of the peer's results and parts of a trace the head has on disk.
struct Stored {
  std::optional<uint64_t> records;  ///< Nothing if the head cannot save them.
};

/// The head's last word to a peer.
struct JobDoneAck {
  uint64_t records_stored = 0;  ///< As in Stored.
  bool degraded = false;
  std::optional<int> failed_rank;
  bool job_is_over = false;  ///< Every peer's program has ended, and its results are saved.
};

/// End the program: --kill has fired (no reason), or it cannot go on. An agent may say the latter too.
struct EndJob {
  std::string reason;
};

// ---- In any direction ----

/// Something to tell the user.
struct Notice {
  enum class Level : uint8_t {
    kInfo,
    kWarning,
    kDegraded,  ///< Exit status 3.
    kError,     ///< Exit status 1.
  };

  Level level = Level::kWarning;
  std::string text;

  bool operator==(const Notice&) const = default;
};

struct RunningKernel {
  std::string kernel;
  double seconds = 0;
};

struct Heartbeat {
  std::optional<RunningKernel> measured;       ///< Of the kernels that a measurement is blocking on, the longest.
  std::optional<RunningKernel> communicating;  ///< The same among selected kernels that wait for other ranks.
  bool busy = false;  ///< The agent itself is holding up a launch, so the rank is on its way to the next gate.
};

using AnyMessage =
    std::variant<Hello, CommunicatorJoined, MemoryExported, Arrival, Yielded, Launched, Finished, AgentExit, Result,
                 AgentConfig, Release, YieldRequest, StopProfiling, PeerHello, JobStart, JoinRejected, ProcessGone,
                 PeerDone, JobDoneAck, EndJob, Notice, Heartbeat, FilterStats, MemoryImported, ResumeQuery,
                 SavedCounters, ResumeState, RunEnded, NextRun, CubinPart, PassFault, Disassembly, SourceFile,
                 ClockQuery, ArrivalRecord, TracePart, NcclChoice, UploadPending, ChunkRequest, UploadChunk, Bundle,
                 NodeArrival, NodeRelease, NodeHeartbeat, Coverage, MemoryReleased, Stored>;

/// Copying, moving and destroying so wide a variant takes thousands of functions. This way they are compiled once.
struct Message : AnyMessage {
  using AnyMessage::AnyMessage;
  Message();
  Message(const Message& other);
  Message(Message&& other) noexcept;
  Message& operator=(const Message& other);
  Message& operator=(Message&& other) noexcept;
  ~Message();
};

struct Envelope {
  uint64_t process = 0;  ///< The agent it is from or for, as its `prof` numbers them; 0 is that `prof` itself.
  Message message;
};

/// What a `prof` makes or completes for the report, beside results and notices.
inline bool is_for_report(const Message& message) {
  return std::holds_alternative<Disassembly>(message) || std::holds_alternative<SourceFile>(message) ||
         std::holds_alternative<ArrivalRecord>(message) || std::holds_alternative<TracePart>(message) ||
         std::holds_alternative<NcclChoice>(message) || std::holds_alternative<Coverage>(message);
}

/// What the head confirms with Stored.
inline bool is_measurement(const Message& message) {
  return std::holds_alternative<Result>(message) || std::holds_alternative<TracePart>(message);
}

/// Combines lambdas for std::visit.
template <class... Handlers>
struct Overloaded : Handlers... {
  using Handlers::operator()...;
};
template <class... Handlers>
Overloaded(Handlers...) -> Overloaded<Handlers...>;

}  // namespace prof
