#pragma once

#include <atomic>

#include "base/clock.h"
#include "injection/support/mutex.h"

namespace prof {

/// A launch may never get a record: it may have failed, or its kernel may run for ever.
inline constexpr Duration kLongestRecordWait = std::chrono::seconds(10);

/// Keeps CUPTI's activity records on only while a trace needs them, as they are most of what it costs. Any thread may
/// use it.
///
/// They go on before the first launch that is wanted. They go off a second after the last, if its record has come: the
/// GPU may be far behind the host, and a window that opens in every step should not pay for switching. Nothing is
/// switched during a stream capture, which a call into the driver could break.
class ActivitySwitch {
 public:
  /// Throws CuptiError.
  void turn_on();
  /// Call this before a launch that has to be recorded. Returns true if that took time. Throws CuptiError.
  bool before_launch(Instant now) {
    wanted_at_ = now;
    if (is_on_) [[likely]] {
      return false;
    }
    turn_on();
    return true;
  }
  /// The record has come of a launch that was made at that time. Only one thread at a time may call this.
  void note_record(Instant launched_at) {
    if (launched_at > recorded_at_.load(std::memory_order_relaxed)) recorded_at_ = launched_at;
  }
  /// Call this a few times a second, while no launch has to be recorded.
  void turn_off_if_idle(Instant now);
  /// Turns the records off for good. Returns false if a stream capture prevents that for now. Throws CuptiError.
  bool retire();

  bool lacks_last_record() const { return recorded_at_.load() < wanted_at_.load(); }
  /// Returns true if the record of the last wanted launch may still come.
  bool awaits_records(Instant now) const;
  /// Returns true once every wanted launch has had its time to be recorded.
  bool is_idle(Instant now) const;

  void capture_begins() { ++captures_; }
  void capture_ended() {
    if (--captures_ < 0) ++captures_;  // The program has ended a capture that it never began.
  }
  bool is_capturing() const { return captures_.load(std::memory_order_relaxed) > 0; }

 private:
  Mutex switching_{LockLevel::kTraceSending};
  bool is_retired_ = false;
  std::atomic<bool> is_on_ = false;
  std::atomic<int> captures_ = 0;
  std::atomic<Instant> wanted_at_ = Instant();
  std::atomic<Instant> recorded_at_ = Instant();
};

}  // namespace prof
