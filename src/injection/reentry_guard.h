#pragma once

#include <utility>

namespace prof {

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
