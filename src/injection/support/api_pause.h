#pragma once

#include <atomic>
#include <memory>

#include "base/clock.h"

namespace prof {

/// Keeps the process's other threads away from device memory while one replays a kernel.
///
/// With the count of calls, and with each context's count of launches, it forms a Dekker pair: a call and a replay
/// each raise their own flag and then look at the other's.
class ApiPause {
 public:
  static bool is_on() { return on_.load(); }
  /// Returns once it is off. A thread that has waited long enough breaks it.
  static void await();
  /// Around a call that writes or frees device memory.
  static void enter_call();
  static void leave_call() { calls_.fetch_sub(1, std::memory_order_release); }

  struct LeaveCall {
    void operator()(const void* /*token*/) const { leave_call(); }
  };
  /// The same, as a handle.
  static std::unique_ptr<const void, LeaveCall> call() {
    enter_call();
    return std::unique_ptr<const void, LeaveCall>(&calls_);
  }

  /// Waits for another thread's to end. Between two calls of `tighten`, it holds for at most `limit`.
  explicit ApiPause(Duration limit);
  ApiPause(const ApiPause&) = delete;
  ApiPause& operator=(const ApiPause&) = delete;
  ~ApiPause();

  /// False if some call that began earlier has not returned.
  bool await_calls() const;
  /// The kernel that is about to run may be waiting for one of those threads, so they wait only briefly.
  void loosen() const;
  /// False if a thread has gone ahead. Memory must then not be restored.
  bool tighten() const;

 private:
  static inline std::atomic<bool> on_ = false;
  static inline std::atomic<int> calls_ = 0;

  Duration limit_;
  bool owns_ = false;
};

}  // namespace prof
