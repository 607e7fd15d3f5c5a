#pragma once

#include "injection/context/launch_guard.h"
#include "injection/seam/gpu_context.h"
#include "passes/drain_backoff.h"

namespace prof {

/// Even an idle context takes some 50 us to say so, and a time slice if it shares its GPU.
inline constexpr Duration kGlance = std::chrono::milliseconds(10);

/// Waits for a context's kernels to end. It always polls, with a deadline, as a kernel may be waiting for this thread.
/// The caller holds the Context's lock.
class Drain {
 public:
  Drain(GpuContext& gpu, const LaunchGuard& guard, Duration longest)
      : gpu_(gpu), guard_(guard), backoff_(longest), backoff_after_gate_(longest) {}

  bool within(Duration timeout) { return !guard_.capturing() && gpu_.wait_until_idle(timeout); }
  /// Waits ahead of a launch of the work, for as long as earlier such waits suggest.
  bool before(WorkKey work) { return wait(work, backoff_); }
  /// Waits a second time, once the gate has released the ranks that the earlier kernels may be waiting for.
  bool after_gate(WorkKey work) { return wait(work, backoff_after_gate_); }
  DrainBackoff& backoff() { return backoff_; }

  /// Returns the time that the calling thread has spent in `before` and `after_gate`, in all contexts.
  static int64_t waited_ns() { return waited_ns_; }

 private:
  bool wait(WorkKey work, DrainBackoff& backoff) {
    const Instant start = Clock::now();
    const Duration timeout = backoff.timeout(work, start);
    const bool drained = within(timeout);
    waited_ns_ += to_nanoseconds(Clock::now() - start);
    drained ? backoff.succeeded() : backoff.failed(work, timeout, Clock::now());
    return drained;
  }

  static inline thread_local int64_t waited_ns_ = 0;

  GpuContext& gpu_;
  const LaunchGuard& guard_;
  DrainBackoff backoff_;
  DrainBackoff backoff_after_gate_;
};

}  // namespace prof
