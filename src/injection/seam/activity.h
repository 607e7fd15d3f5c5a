#pragma once

#include <atomic>
#include <map>
#include <string>

#include "base/clock.h"
#include "injection/support/mutex.h"
#include "protocol/agent.h"

namespace prof {

/// Records what the rank is doing, for its heartbeats. From those the head tells a rank that is slow from one that is
/// stuck. Any thread may use it.
class Activity {
 public:
  /// While one from `busy` lives, the agent itself is delaying this thread, so the rank is on its way to its next gate.
  class BusyScope {
   public:
    BusyScope(std::atomic<int>& count, int change) : count_(count), change_(change) { count_ += change_; }
    BusyScope(const BusyScope&) = delete;
    BusyScope& operator=(const BusyScope&) = delete;
    ~BusyScope() { count_ -= change_; }

   private:
    std::atomic<int>& count_;
    int change_;
  };
  [[nodiscard]] BusyScope busy() { return {busy_threads_, 1}; }
  /// Suspends an enclosing `busy`, while the thread only waits for other ranks.
  [[nodiscard]] BusyScope waiting() { return {busy_threads_, -1}; }

  /// Why a kernel that never ends would matter: a measurement blocks on it, or it waits for other ranks.
  enum class Watch { kMeasured, kCommunicating };
  void kernel_began(uint32_t context, Watch watch, const std::string& kernel) {
    const std::lock_guard lock(mutex_);
    running_[{context, watch}] = {kernel, Clock::now()};
  }
  void kernel_ended(uint32_t context, Watch watch) {
    const std::lock_guard lock(mutex_);
    running_.erase({context, watch});
  }

  Heartbeat heartbeat() {
    const std::lock_guard lock(mutex_);
    Heartbeat beat{.busy = busy_threads_ > 0};
    for (const auto& [key, running] : running_) {
      auto& longest = key.second == Watch::kMeasured ? beat.measured : beat.communicating;
      const double seconds = to_seconds(Clock::now() - running.since);
      if (!longest || seconds > longest->seconds) longest = {running.kernel, seconds};
    }
    return beat;
  }

  /// The time that the agent has spent on its own work since the ranks last left a barrier together.
  std::atomic<int64_t> overhead_ns = 0;
  /// CUPTI has been used to measure, and so has registered exit handlers of its own.
  std::atomic<bool> has_measured = false;

 private:
  struct Running {
    std::string kernel;
    Instant since;
  };

  std::atomic<int> busy_threads_ = 0;
  Mutex mutex_{LockLevel::kLeaf};
  std::map<std::pair<uint32_t, Watch>, Running> running_;
};

}  // namespace prof
