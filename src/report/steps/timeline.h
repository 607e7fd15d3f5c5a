#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "metrics/kernel_traits.h"
#include "model/timing.h"

// This folder works out a trace's steps, where their time goes, and which rank holds the others up. It reads no report
// and prints nothing. `find_steps` and `break_down` take one GpuTimeline at a time, and sum it up as RankSteps.
// `join_ranks` takes all of those, and calls `follow_waiting` and `find_stragglers`.
namespace prof {

/// What equal events have in common.
struct EventName {
  TraceEvent::Kind kind = TraceEvent::Kind::kKernel;
  std::string name;
  std::string detail;         ///< This is a kernel's shape, or reads as "allreduce of 4096 bytes on 8 ranks".
  bool communicates = false;  ///< The kernel exchanges data with other ranks, and waits for them.
  std::string operation;      ///< This and the three below are set as far as NCCL has told them.
  std::optional<int> ranks;
  std::optional<uint64_t> bytes;
  std::optional<double> bus_bytes;
  uint64_t name_token = 0;   ///< This is a hash of the name.
  uint64_t shape_token = 0;  ///< This is a hash of the name and the detail.
  KernelTraits traits;
};
using EventNames = std::vector<EventName>;

/// Describes an event by the texts that a trace keeps of it.
EventName name_event(TraceEvent::Kind kind, std::string name, const std::string& detail);

/// A kernel's part in one collective, or in one send and its receive. A kernel may have several.
struct PeerLink {
  static constexpr uint64_t kUnnumbered = UINT64_MAX;
  enum class Peer : uint8_t { kAll, kLower, kHigher };

  uint64_t channel = 0;           ///< This stands for a communicator, or for one direction between two of its ranks.
  uint64_t number = kUnnumbered;  ///< The kernels that meet on a channel have equal numbers.
  uint32_t members = 0;           ///< This many ranks meet, or 0 if that is not known.
  Peer peer = Peer::kAll;         ///< A send or a receive has one peer, whose rank is lower or higher than its own.
};

/// A kernel, copy or fill. Its times are not negative, and small enough to be subtracted.
struct GpuEvent {
  static constexpr int64_t kUnknownTime = -1;
  static constexpr uint32_t kNone = UINT32_MAX;

  int64_t start_ns = 0;
  int64_t end_ns = 0;
  int64_t launched_ns = kUnknownTime;  ///< The host made the launch call at this time.
  uint32_t name = 0;                   ///< This indexes GpuTimeline::names.
  uint32_t stream = 0;
  uint32_t first_link = 0;  ///< This indexes GpuTimeline::links.
  uint32_t link_count = 0;
  uint32_t work = kNone;  ///< This indexes StepPlan::works. `find_steps` sets it.
  /// This is below StepPlan::places, and equal for a kernel's executions in successive steps. `find_steps` sets it,
  /// except for copies, fills and kernels outside their stream's repeating sequence.
  uint32_t place = kNone;
};

/// A process and one of its GPUs. Most ranks have one.
struct TimelineOwner {
  std::string run;
  Process process;
  uint32_t device = 0;
  std::string device_uuid;  ///< Reports before format 7 lack it.
  bool simulated = false;
};

/// All that one process ran on one GPU.
struct GpuTimeline {
  TimelineOwner owner;
  std::shared_ptr<const EventNames> names;  ///< The timelines of a report share these.
  std::vector<GpuEvent> events;             ///< They are sorted by their start.
  std::vector<PeerLink> links;

  const EventName& name_of(const GpuEvent& event) const { return (*names)[event.name]; }
};

}  // namespace prof
