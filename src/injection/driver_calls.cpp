#include "injection/driver_calls.h"

#include <algorithm>
#include <string_view>

namespace prof {
namespace {

struct Rule {
  std::string_view prefix;
  CallKind kind;
};

// By prefix, so that every _v2, _ptsz and _ptds variant is covered. The first match counts.
constexpr Rule kRules[] = {
    {"cuLaunchHostFunc", CallKind::kIgnored},
    {"cuLaunch", CallKind::kOpaqueLaunch},
    {"cuGraphLaunch", CallKind::kOpaqueLaunch},
    {"cuMemcpyDtoH_", CallKind::kSynchronousCopy},
    {"cuMemcpy", CallKind::kCopy},
    {"cuMemset", CallKind::kCopy},
    {"cuCtxSynchronize", CallKind::kSynchronise},
    {"cuStreamSynchronize", CallKind::kSynchronise},
    {"cuEventSynchronize", CallKind::kSynchronise},
    {"cuStreamBeginCapture", CallKind::kBeginCapture},
    {"cuStreamEndCapture", CallKind::kEndCapture},
    {"cuCtxCreate", CallKind::kCreateContext},
    {"cuDevicePrimaryCtxRetain", CallKind::kCreateContext},
    {"cuCtxDestroy", CallKind::kReleaseContext},
    {"cuDevicePrimaryCtxRelease", CallKind::kReleaseContext},
    {"cuDevicePrimaryCtxReset", CallKind::kReleaseContext},
    {"cuIpcGetMemHandle", CallKind::kShareMemory},
    {"cuIpcOpenMemHandle", CallKind::kShareMemory},
    {"cuIpcCloseMemHandle", CallKind::kShareMemory},
    {"cuMemImportFromShareableHandle", CallKind::kShareMemory},
    {"cuMemMap", CallKind::kShareMemory},
    {"cuMemUnmap", CallKind::kShareMemory},
    {"cuCtxEnablePeerAccess", CallKind::kShareMemory},
    {"cuProfilerStart", CallKind::kProfilerStart},
    {"cuProfilerStop", CallKind::kProfilerStop},
};

constexpr CUpti_CallbackId kLaunches[] = {
    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel,
    CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel_ptsz,
};

template <class Shape>
LaunchCall shaped(const Shape& shape) {
  return {.grid = {shape.gridDimX, shape.gridDimY, shape.gridDimZ},
          .block = {shape.blockDimX, shape.blockDimY, shape.blockDimZ},
          .shared_bytes = shape.sharedMemBytes,
          .stream = shape.hStream};
}

template <class Parameters>
LaunchCall decode(const void* raw, bool per_thread) {
  const auto& parameters = *static_cast<const Parameters*>(raw);
  LaunchCall call;
  if constexpr (requires { parameters.config; }) {
    if (parameters.config == nullptr) return call;
    call = shaped(*parameters.config);
    for (unsigned i = 0; parameters.config->attrs != nullptr && i < parameters.config->numAttrs; ++i) {
      const CUlaunchAttribute& attribute = parameters.config->attrs[i];
      if (attribute.id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) continue;
      const auto& size = attribute.value.clusterDim;
      call.cluster_size = Dim3{size.x, size.y, size.z}.volume();
    }
  } else {
    call = shaped(parameters);
  }
  call.function = parameters.f;
  call.arguments = parameters.kernelParams;
  if constexpr (requires { parameters.extra; }) call.extra = parameters.extra;
  if (per_thread && call.stream == nullptr) call.stream = CU_STREAM_PER_THREAD;
  return call;
}

}  // namespace

CallTable::CallTable() {
  for (CUpti_CallbackId id = 1; id < kinds_.size(); ++id) {
    const char* name = nullptr;
    if (api().cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) != CUPTI_SUCCESS || name == nullptr) continue;
    const auto* rule = std::find_if(std::begin(kRules), std::end(kRules),
                                    [&](const Rule& r) { return std::string_view(name).starts_with(r.prefix); });
    if (rule != std::end(kRules)) kinds_[id] = rule->kind;
  }
  for (const CUpti_CallbackId id : kLaunches) kinds_[id] = CallKind::kLaunch;
}

void CallTable::enable(CUpti_SubscriberHandle subscriber) const {
  for (CUpti_CallbackId id = 1; id < kinds_.size(); ++id) {
    if (kinds_[id] != CallKind::kIgnored) PROF_CALL(cuptiEnableCallback, 1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id);
  }
}

LaunchCall decode_launch(CUpti_CallbackId id, const void* parameters) {
  switch (id) {
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel:
      return decode<cuLaunchKernel_params>(parameters, false);
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel_ptsz:
      return decode<cuLaunchKernel_ptsz_params>(parameters, true);
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx:
      return decode<cuLaunchKernelEx_params>(parameters, false);
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx_ptsz:
      return decode<cuLaunchKernelEx_ptsz_params>(parameters, true);
    case CUPTI_DRIVER_TRACE_CBID_cuLaunchCooperativeKernel:
      return decode<cuLaunchCooperativeKernel_params>(parameters, false);
    default:
      return decode<cuLaunchCooperativeKernel_ptsz_params>(parameters, true);
  }
}

bool makes_new_context(CUpti_CallbackId id, const void* parameters) {
  if (id != CUPTI_DRIVER_TRACE_CBID_cuDevicePrimaryCtxRetain) return true;
  unsigned flags = 0;
  int active = 0;
  api().cuDevicePrimaryCtxGetState(static_cast<const cuDevicePrimaryCtxRetain_params*>(parameters)->dev, &flags,
                                   &active);
  return active == 0;
}

CUfunction resolve_function(CUfunction handle) {
  int registers = 0;
  if (api().cuFuncGetAttribute(&registers, CU_FUNC_ATTRIBUTE_NUM_REGS, handle) == CUDA_SUCCESS) return handle;
  CUfunction function = nullptr;
  return api().cuKernelGetFunction(&function, reinterpret_cast<CUkernel>(handle)) == CUDA_SUCCESS ? function : nullptr;
}

}  // namespace prof
