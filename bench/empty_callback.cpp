// For CUDA_INJECTION64_PATH: the least that any tool costs which CUPTI tells of launches.

#include <cstdio>
#include <cstdlib>

#include "injection/cuda/api.h"

extern "C" [[gnu::visibility("default")]] int InitializeInjection() noexcept try {
  CUpti_SubscriberHandle subscriber = nullptr;
  PROF_CALL(
      cuptiSubscribe, &subscriber, [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {}, nullptr);
  for (const auto id : {CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx})
    PROF_CALL(cuptiEnableCallback, 1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  return 1;
} catch (const std::exception& error) {
  std::fprintf(stderr, "empty_callback: %s\n", error.what());
  std::_Exit(1);
}
