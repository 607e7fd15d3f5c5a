#pragma once

#include <atomic>

#include "injection/memory/memory_calls.h"
#include "injection/memory/modules.h"
#include "injection/memory/pointer_scan.h"
#include "passes/replay_choice.h"

namespace prof {

/// Holds what the agent tracks from the process's first CUDA call on, before the process is a rank.
struct ProcessMemory {
  MemoryMap memory;
  MemoryCalls memory_calls{memory};
  Modules modules;
  std::atomic<bool> has_communicator = false;
};

/// Finds out what some kernels could touch: whether they communicate, and whether they could be run again.
class ReplaySafety {
 public:
  /// Scans the arguments, and never waits for the GPU.
  ReplaySafety(const ProcessMemory& process_memory, std::vector<LaunchCall> kernels, int device);

  const std::optional<Group>& group() const { return pointers_.group(); }
  /// Reads device memory, to find pointers that the arguments do not show. The context has to be idle.
  void scan_device_pointers(CUstream own_stream);
  bool communicates() const { return pointers_.communicates() || modules_.uses_nvshmem; }
  bool reaches_shared_memory() const { return pointers_.shared(); }

  /// The functions below need `scan_device_pointers` first.
  Inventory inventory(CUcontext context) const;
  ReplayFacts facts(CUcontext context) const;
  /// Returns the addresses among the arguments that lie in known allocations.
  std::set<CUdeviceptr> arguments() const;
  /// Returns why the kernels might write ordinary host memory, or an empty text. With HMM, and on Grace, they can, and
  /// a snapshot holds none of it. This reads device memory, so it needs an ApiPause. If the user `vouches` for the
  /// kernels, it checks only whether an argument is itself a host address.
  std::string doubt_of_host_memory(bool vouches, CUstream own_stream) const;

 private:
  std::string obstacle() const;

  const ProcessMemory& process_memory_;
  std::vector<LaunchCall> kernels_;
  int device_;
  PointerScan pointers_;
  Modules::State modules_;
  std::vector<Extent> variables_;  ///< The modules' constants and variables.
};

}  // namespace prof
