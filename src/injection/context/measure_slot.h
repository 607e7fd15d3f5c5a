#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "base/poll.h"
#include "injection/support/api_pause.h"

namespace prof {

/// How long a thread waits for another thread's launch call in the same context.
inline constexpr Duration kOtherThreadTimeout = std::chrono::seconds(2);

/// Lets one selected launch at a time into a context, from its entry callback to its exit callback.
/// It is not a mutex: its holder may be waiting for the very launch that wants it, so a thread can give up on it.
class MeasureSlot {
 public:
  struct Free {
    void operator()(MeasureSlot* slot) const { slot->held_ = slot->at_gate_ = false; }
  };
  using Hold = std::unique_ptr<MeasureSlot, Free>;

  /// Returns null if another thread has held the slot for too long. The launch then goes unmeasured.
  Hold acquire() {
    const auto take = [&] { return !held_.exchange(true); };
    for (uint64_t holders = holders_; !poll_until(take, kOtherThreadTimeout);) {
      ApiPause::await();  // A kernel replay rightly holds the slot for longer.
      if (take()) break;
      // While the slot keeps changing hands, nobody is stuck.
      if (std::exchange(holders, holders_.load()) == holders_) return nullptr;
    }
    ++holders_;
    return Hold(this);
  }
  bool is_held() const { return held_; }

  /// The holder is at its gate from just before it arrives there until its launch has returned.
  bool is_at_gate() const { return at_gate_; }
  void set_at_gate(bool at_gate) { at_gate_ = at_gate; }

 private:
  std::atomic<bool> held_ = false;
  std::atomic<bool> at_gate_ = false;
  std::atomic<uint64_t> holders_ = 0;
};

}  // namespace prof
