#pragma once

#include <chrono>

#include "model/settings.h"
#include "protocol/gate.h"

// The messages between the head and the agents of a job on standby.
//
//   head                                         agent
//   SeekStart ---------------------------------> holds its next NCCL launch
//             <--------------------------------- StartReport: its counts of NCCL calls
//   StartOrder, if the rank is behind ---------> goes on until it has caught up, holds, and reports again
//   BeginCapture, once all counts agree -------> sets up
//             <--------------------------------- CaptureReady
//   LetGo, once all are ready -----------------> launches, and is profiled as in any other run
//   EndCapture --------------------------------> closes its passes, and frees all that it has used
//             <--------------------------------- CaptureEnded, behind its results
//
// An agent answers each SeekStart with one CaptureEnded, and gets no further SeekStart until the head has that. So the
// messages need not say which capture they are for.
namespace prof {

/// During a capture, each process on the way from the agents to the command gives up on another that is silent this
/// long. Only the capture ends by that.
inline constexpr std::chrono::seconds kCaptureSilence{10};

/// Counts a rank's collectives on one NCCL communicator, or its sends to one peer, or its receives from one.
struct CallCount {
  enum class Kind : uint8_t { kCollective, kSend, kReceive };

  uint64_t communicator = 0;
  std::optional<int> comm_rank;  ///< It is unset if NCCL has not told it.
  Kind kind = Kind::kCollective;
  int peer = 0;
  uint64_t calls = 0;
  std::optional<int> ranks;  ///< This is the communicator's size.
  std::string operation;     ///< This and `bytes` describe the latest call.
  uint64_t bytes = 0;
  uint64_t order = 0;  ///< Of a process's counts, the one with the later call has the greater number.
};

struct KernelCount {
  uint64_t kernel = 0;  ///< This is a hash of the mangled name. All graph launches count as one kernel.
  uint64_t launches = 0;

  bool operator==(const KernelCount&) const = default;
};

/// Says how far a process has come in the job. It counts what the host has launched, which the GPU may not have run.
struct RankPosition {
  uint64_t launches = 0;
  double quiet_s = 0;            ///< The process has launched nothing for this long.
  std::optional<double> step_s;  ///< Its latest steps took this long, in the median.
  std::string last_kernel;       ///< This is a mangled name. It is empty for a graph.
  std::vector<CallCount> calls;  ///< A communicator that has had no call yet is listed too.
};

/// The head asks for a RankPosition, for --status.
struct PositionRequest {};

struct SeekStart {
  bool holds = true;  ///< A process that is no rank is never held.
};

/// An agent says this when it begins to hold a launch. Until then, it says it whenever its position has changed.
struct StartReport {
  /// A process that makes no NCCL calls at present is held at a kernel instead.
  enum class Hold : uint8_t { kNone, kNcclCall, kKernel, kProfilerStart };

  Hold hold = Hold::kNone;
  RankPosition position;
  KernelCount next;                  ///< It is held at this kernel, after that many launches of it.
  std::vector<KernelCount> kernels;  ///< If it is to be held at a kernel, these are the ones that recur.
};

/// The agent is to let its launch go, and to hold again only once it has made this many calls.
struct StartOrder {
  std::vector<CallCount> targets;
  std::optional<KernelCount> anchor;  ///< If it is held at a kernel, that has to be this launch.
};

struct BeginCapture {
  Settings settings;
  /// Some ranks begin at a cudaProfilerStart, and others have already run on to their next NCCL launch. So no rank's
  /// launches are gated before that one.
  bool is_staggered = false;
};
struct CaptureReady {};
struct LetGo {};
struct EndCapture {
  std::string failure;  ///< A `prof` that ends the capture by itself says why, for the agent's CaptureEnded.
};
/// The agent has sent all its results, and is back on standby.
struct CaptureEnded {
  std::string failure;  ///< Says why it has ended the capture by itself, if it has.
};

/// The program has called cudaProfilerStart or cudaProfilerStop.
struct ProfilerMark {
  bool starts = false;
};
/// Releases a cudaProfilerStart that will get no capture. An EndCapture would not do, as the one that answers the
/// last cudaProfilerStop may still be on its way.
struct DeclineStart {};

/// The agent is to send that module in CubinParts, and then an empty part. So only one rank sends each module.
struct ModuleRequest {
  uint32_t module = 0;
};

using StandbyOrder =
    std::variant<PositionRequest, SeekStart, StartOrder, BeginCapture, LetGo, EndCapture, DeclineStart, ModuleRequest>;
using StandbyEvent = std::variant<RankPosition, StartReport, CaptureReady, ProfilerMark>;

}  // namespace prof
