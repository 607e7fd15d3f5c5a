#pragma once

#include <atomic>

#include "base/poll.h"

namespace prof {

/// Keeps the launches of the program's other threads out of a context's pass. It takes no lock, as every launch that
/// is not selected goes through it.
///
/// The flag and the count form a Dekker pair: a launch and a measurement each raise their own, and then look at the
/// other's. So at least one of the two sees the other.
class LaunchGuard {
 public:
  /// Counts a launch in. Returns false if the guard is up, so that the launch has to deal with the pass first.
  bool enter() {
    in_flight_.fetch_add(1);
    return !up_.load();
  }
  void leave() { in_flight_.fetch_sub(1, std::memory_order_release); }
  bool has_launches() const { return in_flight_.load() > 0; }
  bool await_launches(Duration timeout) const {
    return poll_until([&] { return !has_launches(); }, timeout);
  }

  /// The guard is up while a pass is open, or the counters are changing hands.
  bool is_up() const { return up_; }
  void set(bool up) { up_ = up; }
  /// Raises the guard, and waits for the launch calls in progress to return.
  bool shut_out(Duration timeout) {
    up_ = true;
    return await_launches(timeout);
  }

  /// While any stream is being captured, the agent must not record or wait for the context's work: that would
  /// invalidate the capture.
  bool capturing() const { return captures_ > 0; }
  void capture_began() { ++captures_; }
  void capture_ended() {
    if (captures_ > 0) --captures_;
  }

 private:
  std::atomic<bool> up_ = false;
  std::atomic<int> in_flight_ = 0;
  std::atomic<int> captures_ = 0;
};

}  // namespace prof
