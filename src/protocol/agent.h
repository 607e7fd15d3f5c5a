#pragma once

#include "model/filter_stats.h"
#include "model/result.h"
#include "model/settings.h"
#include "model/timing.h"
#include "model/top.h"
#include "protocol/gate.h"
#include "protocol/notice.h"
#include "protocol/standby.h"

// The messages between an agent and the `prof` above it. Those of a gate are in gate.h, and those of
// --standby in standby.h.
namespace prof {

/// An agent begins with this, and is answered by AgentConfig or StopProfiling.
struct Hello {
  int pid = 0;
  std::string program;
  std::string host;
  std::optional<int> rank;  ///< The launcher gave the process this rank.
  std::string launcher_id;  ///< Tells one run of a launcher from another.
  int siblings = 1;         ///< The same `prof` should expect this many ranks, this one included.
  int world_size = 0;       ///< A script has set this by hand, so `siblings` is only a guess. Otherwise it is 0.
  /// The process was started by another of the same program, and has no rank in its variables but that one's.
  bool is_worker = false;
  std::vector<int> ancestors;  ///< These are the pids of its parent, that one's parent, and so on.
  double started_s = 0;        ///< The process was started this long after its host.
  double joined_s = 0;         ///< It said this that long after its host was started.
};

/// The program has launched its first kernel, selected or not.
struct Launched {};

/// The rank has reached -c, and has closed every result.
struct Finished {};

/// The agent will come to no more gates. A process that ends without saying this counts as lost.
struct AgentExit {
  bool started_mpi = false;
};

/// The program has to be ended. The head says this to every `prof`, and an agent may ask the head for it. In a job on
/// standby it ends only the capture.
struct EndJob {
  std::string reason;  ///< Says why the program cannot go on. It is empty if --kill has fired.
};

struct RunningKernel {
  std::string kernel;
  double seconds = 0;
};

/// An agent sends this several times a second. It lets the head find kernels that will never end.
struct Heartbeat {
  std::optional<RunningKernel> measured;       ///< A measurement has been blocking on this kernel the longest.
  std::optional<RunningKernel> communicating;  ///< Of selected kernels that wait for other ranks, this is the oldest.
  bool busy = false;  ///< The agent itself is holding up a launch, so the rank is on its way to the next gate.
};

/// Under --top, a rank says once where its traced time went. TopChoice answers it, when the other ranks have too.
struct RankCosts {
  std::vector<WorkShare> costs;
  double step_ns = 0;           ///< It is 0 if the rank has found no step.
  uint64_t step_signature = 0;  ///< Ranks whose steps launch each kernel equally often have the same one.
};

/// A `prof` passes these messages of an agent on to the head.
using AgentEvent = std::variant<Hello, Arrival, CommunicatorJoined, MemoryChange, Yielded, Launched, Finished,
                                AgentExit, EndJob, Heartbeat, RankCosts, StandbyEvent>;

/// Under application replay, an agent asks its `prof` what earlier runs know of a launch. ResumeState answers it.
struct ResumeQuery {
  uint64_t ticket = 0;
  uint64_t match_key = 0;  ///< Launches that --app-replay-match cannot tell apart have the same key.
  std::string description;
  std::string chip;
};

/// Holds the counters of a result's first `passes`, which `prof` keeps for the next run.
struct SavedCounters {
  uint64_t slot = 0;
  uint32_t passes = 0;
  std::string image;
};

/// Carries a part of a module whose instructions were counted. The parts come in order.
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

using AgentToProf = std::variant<AgentEvent, Notice, PassFault, Result, ArrivalRecord, TracePart, NcclChoice, Coverage,
                                 FilterStats, ResumeQuery, SavedCounters, CubinPart, TopRecord, CaptureEnded>;

/// `prof` accepts an agent, and tells it what to measure. It says this again if the rank number changes.
struct AgentConfig {
  int rank = 0;
  Settings settings;
  int64_t now_ns = 0;    ///< The steady clock of `prof` read this.
  int launcher_pid = 0;  ///< If this is set, the job is over once both `prof` and that process have ended.
  bool is_rank_certain = true;
  int64_t job_began_ns = 0;  ///< The job started at this time by the clock of `prof`. --delay counts from there.
};

struct ResumeState {
  uint64_t ticket = 0;
  uint64_t slot = 0;             ///< The launch has this number in all runs, or 0 if it has nothing to measure.
  std::optional<Result> result;  ///< The first run has no result yet.
  SavedCounters counters;
};

/// The agent is to let the program run: profiling is over or, in answer to Hello, the process is not a target.
struct StopProfiling {};

/// Other ranks have been waiting for the agent's RankCosts, so it is to send what it has.
struct CostsRequest {};

/// The agent is to end its trace, and to measure those of these pieces of work that it does.
struct TopChoice {
  std::vector<WorkShare> works;  ///< The greatest share of the average rank's step comes first.
  bool do_ranks_differ = false;  ///< It is not known that all ranks' steps launch the same kernels.
};

/// Shows that its sender is alive.
struct KeepAlive {};

using ProfToAgent = std::variant<AgentConfig, Release, YieldRequest, ResumeState, StopProfiling, KeepAlive,
                                 CostsRequest, TopChoice, StandbyOrder>;

}  // namespace prof
