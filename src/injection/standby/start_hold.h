#pragma once

#include <atomic>
#include <functional>

#include "injection/standby/launch_counter.h"
#include "injection/trace/call_numbers.h"

namespace prof {

/// Holds a process's launch at the place where a capture is to begin. The head's StartFinder says where that is. Any
/// thread may use it.
class StartHold {
 public:
  using Send = std::function<void(StartReport)>;

  /// A launch that is about to be made, or a cudaProfilerStart.
  struct Stop {
    StartReport::Hold kind = StartReport::Hold::kNone;
    KernelCount kernel;
    CUcontext context = nullptr;
  };

  StartHold(const LaunchCounter& launches, const CallNumbers& calls, Send send)
      : launches_(launches), calls_(calls), send_(std::move(send)) {}

  RankPosition position() const;

  /// Begins the search. From now until `release`, launches have to go through `hold_if_due`.
  void seek();
  void follow(StartOrder order);
  /// The place has been found, or the search was given up. So the very next launch is held, wherever it is.
  void settle();
  void release();
  bool is_on() const { return is_on_.load(std::memory_order_acquire); }

  /// Returns false if the hold has outlasted all of the head's deadlines.
  bool hold_if_due(const Stop& stop);
  /// Call it regularly. A rank that is ahead may be waiting for its GPU, and so never come to another launch.
  void report_progress();
  /// Returns the context of the launch that is being held, or null.
  CUcontext held_context();

 private:
  /// The caller of these holds the lock.
  bool is_due(const Stop& stop) const;
  void report();

  const LaunchCounter& launches_;
  const CallNumbers& calls_;
  Send send_;
  std::atomic<bool> is_on_ = false;

  Mutex mutex_{LockLevel::kStartHold};
  Condition changed_;
  bool is_settled_ = false;
  StartOrder order_;
  std::optional<Stop> held_;
  uint64_t reported_launches_ = 0;
};

}  // namespace prof
