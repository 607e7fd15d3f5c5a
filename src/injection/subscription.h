#pragma once

#include <atomic>
#include <optional>
#include <utility>

#include "injection/cuda/api.h"
#include "injection/cuda/driver_calls.h"
#include "injection/memory/memory_calls.h"
#include "launcher/launcher.h"
#include "model/settings.h"

namespace prof {

/// The agent's subscription to CUPTI's callbacks. Any thread may use it.
class Subscription {
 public:
  /// Throws std::runtime_error if another tool has CUPTI's one subscription.
  void start(CUpti_CallbackFunc callback) {
    subscribe(callback);
    calls_.emplace(MemoryCalls::ids());
    for (const auto id : {CUPTI_CBID_RESOURCE_CONTEXT_CREATED, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
                          CUPTI_CBID_RESOURCE_STREAM_CREATED, CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING,
                          CUPTI_CBID_RESOURCE_MODULE_LOADED, CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING}) {
      PROF_CALL(cuptiEnableCallback, 1, subscriber_, CUPTI_CB_DOMAIN_RESOURCE, id);
    }
    calls_->enable(subscriber_);
    on_ = true;
  }

  /// Also asks to hear of graph nodes, which only a trace needs.
  void follow_graph_nodes() {
    for (const auto id : {CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED, CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED})
      PROF_CALL(cuptiEnableCallback, 1, subscriber_, CUPTI_CB_DOMAIN_RESOURCE, id);
  }

  bool is_on() const { return on_; }
  CallKind kind_of(CUpti_CallbackId id) const { return calls_->kind(id); }

  /// Tells the user why `is_attached` is false.
  static constexpr const char* kDetached =
      "the program has called cuptiFinalize, which detaches every tool, or CUPTI has done that after a fatal error";

  /// Returns false once the program has called cuptiFinalize. That detaches every tool without a word.
  bool is_attached() const {
    uint32_t enabled = 0;
    return on_ &&
           api().cuptiGetCallbackState(&enabled, subscriber_, CUPTI_CB_DOMAIN_DRIVER_API,
                                       CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel) == CUPTI_SUCCESS &&
           enabled != 0;
  }
  /// Returns true, once, if that has happened.
  bool notice_finalize() { return !is_attached() && on_.exchange(false); }

  void stop() {
    if (on_.exchange(false)) api().cuptiEnableAllDomains(0, subscriber_);
  }

 private:
  /// Counters need CUPTI alone. A trace without them shares it where it can, and so does a rank that another tool has
  /// forestalled.
  void subscribe(CUpti_CallbackFunc callback) {
    const bool may_share = process_variable(kTraceVariable).value_or(kSampledTrace) != kSampledTrace;
    if (may_share && subscribe_beside_others(subscriber_, callback)) return;
    const CUptiResult result = api().cuptiSubscribe(&subscriber_, callback, nullptr);
    if (result != CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) return check(result, "cuptiSubscribe");
    if (subscribe_beside_others(subscriber_, callback)) return;
    throw std::runtime_error(
        "the program, or another tool, had already subscribed to CUPTI, which serves one client. That client is "
        "unaffected; turn it off (torch.profiler, Nsight, a debugger) to use prof");
  }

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
