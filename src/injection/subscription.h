#pragma once

#include <atomic>
#include <optional>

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

}  // namespace prof
