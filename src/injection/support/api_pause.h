#pragma once

#include <atomic>
#include <memory>

#include "base/clock.h"

namespace prof {

/// Holds back the program's other threads at their CUDA calls, while one thread replays a kernel.
///
/// A call raises a count and then reads `is_on`, and a replay sets `is_on` and then reads the counts. So at least one
/// sees the other. Copies and memory calls are counted here, and launches by their context.
class ApiPause {
 public:
  static bool is_on() { return on_.load(); }
  /// Waits until the pause is over. A thread that reaches the pause's deadline ends the pause.
  static void await();
  /// These bracket a call that writes or frees device memory. `enter_call` waits for the pause to end.
  static void enter_call();
  static void leave_call() { calls_.fetch_sub(1, std::memory_order_release); }

  struct LeaveCall {
    void operator()(const void* /*token*/) const { leave_call(); }
  };
  /// Calls `enter_call`, and returns a handle that calls `leave_call`.
  static std::unique_ptr<const void, LeaveCall> call() {
    enter_call();
    return std::unique_ptr<const void, LeaveCall>(&calls_);
  }

  /// Starts a pause, once any other has ended. Its deadline is `limit` away.
  explicit ApiPause(Duration limit);
  ApiPause(const ApiPause&) = delete;
  ApiPause& operator=(const ApiPause&) = delete;
  ~ApiPause();

  /// Waits briefly for the calls that began before the pause. Returns false if one has not returned.
  bool await_calls() const;
  /// Shortens the deadline, as the kernel that is about to run may be waiting for one of the paused threads.
  void set_short_timeout() const;
  /// Restores the full deadline. Returns false if a thread has gone ahead, so that memory must not be restored.
  bool renew() const;

 private:
  static inline std::atomic<bool> on_ = false;
  static inline std::atomic<int> calls_ = 0;

  Duration limit_;
  bool owns_ = false;
};

}  // namespace prof
