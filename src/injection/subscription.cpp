#include "injection/subscription.h"

#include "injection/memory/memory_calls.h"

namespace prof {

void Subscription::start(CUpti_CallbackFunc callback) {
  const CUptiResult result = api().cuptiSubscribe(&subscriber_, callback, nullptr);
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
    throw std::runtime_error(
        "the program, or another tool, had already subscribed to CUPTI, which serves one client. That client is "
        "unaffected; turn it off (torch.profiler, Nsight, a debugger) to use prof");
  }
  check(result, "cuptiSubscribe");
  calls_.emplace(MemoryCalls::ids());
  for (const auto id : {CUPTI_CBID_RESOURCE_CONTEXT_CREATED, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
                        CUPTI_CBID_RESOURCE_STREAM_CREATED, CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING,
                        CUPTI_CBID_RESOURCE_MODULE_LOADED, CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING}) {
    PROF_CALL(cuptiEnableCallback, 1, subscriber_, CUPTI_CB_DOMAIN_RESOURCE, id);
  }
  calls_->enable(subscriber_);
  on_ = true;
}

bool Subscription::notice_finalize() {
  if (!on_) return false;
  uint32_t enabled = 0;
  const CUptiResult result = api().cuptiGetCallbackState(&enabled, subscriber_, CUPTI_CB_DOMAIN_DRIVER_API,
                                                         CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel);
  return (result != CUPTI_SUCCESS || enabled == 0) && on_.exchange(false);
}

void Subscription::stop() {
  if (on_.exchange(false)) api().cuptiEnableAllDomains(0, subscriber_);
}

}  // namespace prof
