#pragma once

#include "injection/memory/replay_safety.h"
#include "injection/nccl/launch_blocking.h"
#include "injection/select/launch_selector.h"

namespace prof {

/// All that is known of a launch that has passed the filters. It lives only as long as the launch's entry callback.
struct SelectedLaunch : FilteredLaunch {
  Context& context;
  const LaunchInfo& info;
  ReplaySafety safety;
  bool is_nccl = false;
  bool is_on_trial = false;  ///< It is not yet known to end while its thread is held: see LaunchTrials.
  WorkModel::Identity identity;
  /// The key of the launch's result. It is the identity's, unless the result goes by the alias or by `slot`.
  WorkKey work = 0;
  PassDriver::Standing standing;
  std::optional<WorkKey> replaces;  ///< If set, the launch would open a stand-in for that work's result.
  uint64_t slot = 0;                ///< Application replay: the launch's number in all runs.
  ArrivalRecord record;
  GateArrival arrival;
  Release release;
  Instant released_at;

  const std::string& kernel() const { return launch.kernel.function; }
  bool is_kernel() const { return info.workload == Workload::kKernel || info.workload == Workload::kNode; }
  bool is_gated() const { return gating != Selection::Gating::kNone; }
  bool is_in_steady_step() const { return identity.place && identity.place->steady; }
  bool communicates() const { return is_nccl || safety.communicates(); }
  /// True if the kernel may wait for work that NCCL posts to its proxy thread only after the launch call returns.
  /// In a graph, a node posts that work, and a symmetric kernel has none.
  bool needs_proxy() const {
    return is_nccl && info.workload == Workload::kKernel && !launch_blocking::seen_by_nccl() &&
           !kernel().starts_with("ncclSym");
  }
};

}  // namespace prof
