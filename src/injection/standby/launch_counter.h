#pragma once

#include <deque>
#include <string>
#include <unordered_map>

#include "injection/cuda/driver_calls.h"
#include "injection/support/mutex.h"
#include "model/step_model.h"
#include "protocol/standby.h"

namespace prof {

/// Counts the launches of a process on standby, and times its step. It never holds its lock during a CUDA call, so it
/// can be asked while the GPU is stuck. Any thread may use it.
class LaunchCounter {
 public:
  /// The symbol is null for a graph.
  void add(const LaunchCall& launch, const char* symbol, bool makes_nccl_calls);
  /// The driver may reuse the handles of a module's kernels once that is unloaded.
  void forget_handles();

  /// Returns the kernel's count so far.
  KernelCount count_of(const LaunchCall& launch, const char* symbol);
  /// Says whether the job's present work has NCCL calls, rather than only its start-up.
  bool makes_nccl_calls() const;
  std::vector<KernelCount> recurring_kernels() const;
  /// Returns all of the position but its NCCL calls.
  RankPosition position() const;

 private:
  struct Kernel {
    KernelCount count;
    std::string symbol;
    uint64_t latest = 0;  ///< The process had made this many launches with the kernel's latest.
  };

  /// The caller of these holds the lock.
  Kernel& kernel_of(const LaunchCall& launch, const char* symbol);
  void time_step(const Place& place, Instant now);
  bool is_recent(uint64_t launch) const;

  mutable Mutex mutex_{LockLevel::kLeaf};
  std::unordered_map<uint64_t, Kernel> kernels_;
  std::unordered_map<CUfunction, Kernel*> by_handle_;
  const Kernel* last_kernel_ = nullptr;
  uint64_t launches_ = 0;
  uint64_t last_nccl_launch_ = 0;
  Instant last_launch_at_ = Clock::now();

  StepModel steps_;
  std::shared_ptr<const Step> timed_step_;
  Instant step_began_;
  std::deque<Duration> step_times_;
};

}  // namespace prof
