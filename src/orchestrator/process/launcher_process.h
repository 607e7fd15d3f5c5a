#pragma once

#include <sys/types.h>

#include "base/clock.h"
#include "launcher/launcher.h"

namespace prof {

/// The process that has started this node's ranks: mpirun or its daemon, slurmstepd, or torchrun.
class LauncherProcess {
 public:
  /// Returns nothing if this `prof` was started by hand, or the launcher lies outside its container.
  static std::optional<LauncherProcess> find();

  pid_t pid() const { return pid_; }
  std::chrono::system_clock::time_point started() const { return started_; }
  /// Slurm ends all of a step's processes. The other launchers end only their own children.
  bool leaves_orphans() const { return placement_.launcher != "Slurm"; }

  /// Marks this rank as done by renaming the process, and waits until all ranks of the node are done.
  /// Returns false on a timeout.
  bool await_other_ranks(Duration timeout) const;

 private:
  LauncherProcess(Placement placement, pid_t pid, std::chrono::system_clock::time_point started)
      : placement_(std::move(placement)), pid_(pid), started_(started) {}

  bool are_all_done() const;

  Placement placement_;
  pid_t pid_;
  std::chrono::system_clock::time_point started_;
};

}  // namespace prof
