#pragma once

#include "base/clock.h"

namespace prof {

inline constexpr Duration kHeartbeatInterval = std::chrono::milliseconds(200);

/// Measures silence in this process's own heartbeats rather than by the clock. If this process was stopped too, as when
/// Slurm suspends a job, the silence of the others proves nothing.
class HeartbeatClock {
 public:
  /// Returns true, and counts the heartbeat, if one is due.
  bool beat(Instant now) {
    if (now < next_) return false;
    next_ = now + kHeartbeatInterval;
    elapsed_ += kHeartbeatInterval;
    return true;
  }
  Instant next() const { return next_; }
  Duration elapsed() const { return elapsed_; }

 private:
  Instant next_;
  Duration elapsed_{};
};

}  // namespace prof
