#pragma once

#include <atomic>

#include "injection/nccl/nccl_choices.h"
#include "injection/nvtx/nvtx_ranges.h"
#include "injection/nvtx/nvtx_registry.h"
#include "injection/nvtx/range_log.h"
#include "protocol/gate.h"

namespace prof {

/// Hears what the program tells NVTX and NCCL's plugin, on the thread that does so. Agent implements it.
class AnnotationListener {
 public:
  /// An NVTX range of either kind has ended.
  virtual void on_range_end() = 0;
  /// The thread's outermost ncclGroupEnd, in which the group's kernels are launched, begins or ends.
  virtual void on_group_end(bool begins) noexcept = 0;
  /// NCCL has made a communicator. NVTX and the plugin may both report the same one.
  virtual void on_communicator(const CommunicatorJoined& joined) = 0;
  /// NCCL has chosen an algorithm and protocol for a new kind of call. This may run in a host function that a kernel
  /// waits for, so it must not call CUDA or take a lock that a launch holds.
  virtual void on_nccl_choice(const NcclChoice& choice) = 0;

 protected:
  ~AnnotationListener() = default;
};

/// What the library knows before there is an Agent: NVTX and NCCL may call it ahead of cuInit, or in a process that
/// never starts CUDA. Any thread may use it, and so may a forked child.
struct ProcessState {
  NvtxRegistry registry;
  NvtxRanges ranges;
  RangeLog range_log;
  NcclChoices nccl_choices;
  std::atomic<AnnotationListener*> listener = nullptr;  ///< Null until cuInit.

  /// Notes a new communicator's size and tells the listener.
  void announce(const CommunicatorJoined& joined);

 private:
  friend ProcessState& process_state();
  ProcessState();
};

/// The object is never destroyed, as exit handlers may still use NVTX and NCCL.
inline ProcessState& process_state() {
  static auto* const state = new ProcessState();
  return *state;
}

}  // namespace prof
