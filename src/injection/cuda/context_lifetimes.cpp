#include "injection/cuda/context_lifetimes.h"

#include <algorithm>

#include "injection/cuda/api.h"
#include "injection/cuda/driver_calls.h"

namespace prof {

void ContextLifetimes::creating(CallId id, const void* parameters) {
  if (id != CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxRetain || makes_new_context(id, parameters)) return;
  const std::lock_guard lock(mutex_);
  int& retains = primaries_[as<cuDevicePrimaryCtxRetain_params>(parameters).dev].retains;
  retains = std::max(retains, 1);  // The context exists, so something has retained it, perhaps unseen.
}

void ContextLifetimes::created(CallId id, const void* parameters) {
  if (id != CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxRetain) return;
  const auto& call = as<cuDevicePrimaryCtxRetain_params>(parameters);
  const std::lock_guard lock(mutex_);
  primaries_[call.dev].handle = *call.pctx;
  ++primaries_[call.dev].retains;
}

std::optional<CUcontext> ContextLifetimes::releasing(CallId id, const void* parameters) {
  if (id == CUPTI_DRIVER_TRACE_CBID_cuCtxDestroy || id == CUPTI_DRIVER_TRACE_CBID_cuCtxDestroy_v2)
    return as<CUcontext>(parameters);
  const std::lock_guard lock(mutex_);
  auto& [handle, retains] = primaries_[as<CUdevice>(parameters)];
  const bool resets =
      id == CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxReset || id == CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxReset_v2;
  if (!resets) retains = std::max(retains - 1, 0);
  return resets || retains == 0 ? std::optional(handle) : std::nullopt;
}

}  // namespace prof
