#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>

#include "base/clock.h"
#include "launcher/launcher.h"

namespace prof {

/// The process that has started this node's ranks: mpirun or its daemon, slurmstepd, or torchrun.
class LauncherProcess {
 public:
  /// Nothing if this `prof` was started by hand, or the launcher lies outside its container.
  static std::optional<LauncherProcess> find();

  pid_t pid() const { return pid_; }
  std::chrono::system_clock::time_point started() const { return started_; }
  /// Slurm ends a step's processes by itself. The others know only their own children.
  bool leaves_orphans() const { return placement_.launcher != "Slurm"; }

  /// Shows the other `prof`s that this rank's work is done, and waits until that is so for all ranks of the node.
  /// False if some are still at work when the time is up.
  bool await_other_ranks(Duration patience) const;

 private:
  LauncherProcess(Placement placement, pid_t pid, std::chrono::system_clock::time_point started)
      : placement_(std::move(placement)), pid_(pid), started_(started) {}

  bool are_all_done() const;

  Placement placement_;
  pid_t pid_;
  std::chrono::system_clock::time_point started_;
};

}  // namespace prof
