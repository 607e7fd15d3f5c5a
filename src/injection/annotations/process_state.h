#pragma once

#include <pthread.h>

#include <array>
#include <atomic>

#include "injection/nccl/nccl_choices.h"
#include "injection/nvtx/nvtx_ranges.h"
#include "injection/nvtx/nvtx_registry.h"
#include "injection/nvtx/range_log.h"
#include "launcher/launcher.h"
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
  /// NCCL has destroyed or aborted that rank of a communicator. Only the plugin reports this.
  virtual void on_communicator_closed(uint64_t communicator, int comm_rank) = 0;
  /// NCCL has chosen an algorithm and protocol for a new kind of call. This may run in a host function that a kernel
  /// waits for, so it must not call CUDA or take a lock that a launch holds.
  virtual void on_nccl_choice(const NcclChoice& choice) = 0;
  /// NCCL runs a call with that operation on the copy engines. This must not call CUDA either.
  virtual void on_copy_engines(std::string_view operation) = 0;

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

  /// Notes a new communicator and tells the listener.
  void announce(const CommunicatorJoined& joined) {
    registry.set_communicator(joined);
    if (AnnotationListener* current = listener) current->on_communicator(joined);
  }

 private:
  friend ProcessState& process_state();

  ProcessState() : range_log(process_variable(kTraceVariable).has_value()) {
    // A forked worker goes on using NVTX, and must not inherit a lock that another thread held.
    static const std::array mutexes{&registry.mutex_, &ranges.mutex_, &range_log.mutex_, &nccl_choices.mutex_};
    static constexpr auto kLock = [] {
      for (Mutex* mutex : mutexes) mutex->unchecked().lock();
    };
    static constexpr auto kUnlock = [] {
      for (Mutex* mutex : mutexes) mutex->unchecked().unlock();
    };
    static RangeLog& log = range_log;
    pthread_atfork(kLock, kUnlock, [] {
      kUnlock();
      log.is_on_ = false;  // Nobody would read the child's log.
    });
  }
};

/// The object is never destroyed, as exit handlers may still use NVTX and NCCL.
inline ProcessState& process_state() {
  static auto* const state = new ProcessState();
  return *state;
}

}  // namespace prof
