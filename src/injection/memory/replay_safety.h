#pragma once

#include <atomic>

#include "injection/memory/memory_calls.h"
#include "injection/memory/modules.h"
#include "injection/memory/pointer_scan.h"
#include "passes/replay_choice.h"

namespace prof {

/// What the agent follows from the process's first CUDA call on, before it is a rank.
struct ProcessMemory {
  MemoryMap memory;
  MemoryCalls memory_calls{memory};
  Modules modules;
  std::atomic<bool> has_communicator = false;
};

/// Finds out what some kernels could touch: whether they communicate, and whether they could be run again.
class ReplaySafety {
 public:
  /// Makes no call that waits.
  ReplaySafety(const ProcessMemory& process_memory, std::vector<LaunchCall> kernels, int device);

  const std::optional<Group>& group() const { return reach_.group(); }
  /// Once the context has drained.
  void scan_device_pointers(CUstream own_stream);
  bool communicates() const { return reach_.communicates() || modules_.uses_nvshmem; }
  bool reaches_shared_memory() const { return reach_.shared(); }

  /// These need `scan_device_pointers` first.
  Inventory inventory(CUcontext context) const;
  ReplayFacts facts(CUcontext context) const;
  std::set<CUdeviceptr> arguments() const;
  /// Why a replay might write ordinary host memory again; empty if it will not. It reads device memory, so the process
  /// has to stand still. Where the user `vouches` for the kernels, it looks at their arguments alone.
  std::string doubt_of_host_memory(bool vouches, CUstream own_stream) const;

 private:
  std::string obstacle() const;
  std::vector<Extent> variables() const;

  const ProcessMemory& process_memory_;
  std::vector<LaunchCall> kernels_;
  int device_;
  PointerScan reach_;
  Modules::State modules_;
};

}  // namespace prof
