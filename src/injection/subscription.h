#pragma once

#include <atomic>
#include <optional>
#include <utility>

#include "injection/cuda/api.h"
#include "injection/cuda/driver_calls.h"

namespace prof {

/// The agent's subscription to CUPTI's callbacks. Any thread may use it.
class Subscription {
 public:
  /// Throws std::runtime_error if another tool has CUPTI's one subscription.
  void start(CUpti_CallbackFunc callback);
  bool is_on() const { return on_; }
  CallKind kind_of(CUpti_CallbackId id) const { return calls_->kind(id); }

  /// Returns true, once, if the program has called cuptiFinalize. That detaches every tool without a word.
  bool notice_finalize();
  void stop();

 private:
  std::optional<CallTable> calls_;
  CUpti_SubscriberHandle subscriber_ = nullptr;
  std::atomic<bool> on_ = false;
};

/// While one lives, the thread's CUDA calls are the agent's own, and their callbacks are ignored.
class ReentryGuard {
 public:
  ReentryGuard() : nested_(std::exchange(inside_, true)) {}
  ReentryGuard(const ReentryGuard&) = delete;
  ReentryGuard& operator=(const ReentryGuard&) = delete;
  ~ReentryGuard() { inside_ = nested_; }

  bool nested() const { return nested_; }

 private:
  static inline thread_local bool inside_ = false;
  bool nested_;
};

}  // namespace prof
