#pragma once

#include <cuda.h>
#include <cupti.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#include <stdexcept>
#include <string>

// The driver and CUPTI, opened at run time. The agent links neither: NVTX may load it into a process that has no
// driver, and a program that ships its own CUPTI has to keep that copy.
namespace prof {

#define PROF_DRIVER_FUNCTIONS(X) \
  X(cuCtxGetDevice)              \
  X(cuCtxGetLimit)               \
  X(cuCtxPopCurrent)             \
  X(cuCtxPushCurrent)            \
  X(cuCtxRecordEvent)            \
  X(cuDeviceGetAttribute)        \
  X(cuDeviceGetCount)            \
  X(cuDevicePrimaryCtxRetain)    \
  X(cuDriverGetVersion)          \
  X(cuInit)                      \
  X(cuDeviceGetName)             \
  X(cuDeviceGetUuid)             \
  X(cuDevicePrimaryCtxGetState)  \
  X(cuEventCreate)               \
  X(cuEventDestroy)              \
  X(cuEventElapsedTime)          \
  X(cuEventQuery)                \
  X(cuEventRecord)               \
  X(cuFuncGetAttribute)          \
  X(cuFuncGetParamInfo)          \
  X(cuGetErrorName)              \
  X(cuKernelGetFunction)         \
  X(cuMemGetAddressRange)        \
  X(cuPointerGetAttribute)       \
  X(cuStreamIsCapturing)         \
  X(cuThreadExchangeStreamCaptureMode)

#define PROF_CUPTI_FUNCTIONS(X)                   \
  X(cuptiActivityDisableContext)                  \
  X(cuptiActivityEnableContext)                   \
  X(cuptiActivityFlushAll)                        \
  X(cuptiActivityGetNextRecord)                   \
  X(cuptiActivityRegisterCallbacks)               \
  X(cuptiDeviceGetChipName)                       \
  X(cuptiEnableAllDomains)                        \
  X(cuptiEnableCallback)                          \
  X(cuptiGetCallbackName)                         \
  X(cuptiGetCallbackState)                        \
  X(cuptiGetResultString)                         \
  X(cuptiGetStreamIdEx)                           \
  X(cuptiGetVersion)                              \
  X(cuptiProfilerHostConfigAddMetrics)            \
  X(cuptiProfilerHostDeinitialize)                \
  X(cuptiProfilerHostEvaluateToGpuValues)         \
  X(cuptiProfilerHostGetConfigImage)              \
  X(cuptiProfilerHostGetConfigImageSize)          \
  X(cuptiProfilerHostGetMetricProperties)         \
  X(cuptiProfilerHostGetNumOfPasses)              \
  X(cuptiProfilerHostInitialize)                  \
  X(cuptiProfilerInitialize)                      \
  X(cuptiRangeProfilerCounterDataImageInitialize) \
  X(cuptiRangeProfilerDecodeData)                 \
  X(cuptiRangeProfilerDisable)                    \
  X(cuptiRangeProfilerEnable)                     \
  X(cuptiRangeProfilerGetCounterDataInfo)         \
  X(cuptiRangeProfilerGetCounterDataSize)         \
  X(cuptiRangeProfilerPopRange)                   \
  X(cuptiRangeProfilerPushRange)                  \
  X(cuptiRangeProfilerSetConfig)                  \
  X(cuptiRangeProfilerStart)                      \
  X(cuptiRangeProfilerStop)                       \
  X(cuptiSubscribe)

struct Api {
#define PROF_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  PROF_DRIVER_FUNCTIONS(PROF_DECLARE)
  PROF_CUPTI_FUNCTIONS(PROF_DECLARE)
#undef PROF_DECLARE
  bool simulated = false;
};

/// Loads both libraries on first use. Throws std::runtime_error with the remedy.
const Api& api();
/// The same for the driver alone.
const Api& driver_api();

struct CuptiError : std::runtime_error {
  CuptiError(const std::string& text, CUptiResult code) : std::runtime_error(text), result(code) {}
  CUptiResult result;
};

void check(CUresult result, const char* call);
void check(CUptiResult result, const char* call);

/// Calls a driver or CUPTI function and throws if it fails.
#define PROF_CALL(function, ...) ::prof::check(::prof::api().function(__VA_ARGS__), #function)

/// Declares one of CUPTI's parameter structs, zeroed and sized.
#define PROF_PARAMS(Type, name) \
  Type name { .structSize = Type##_STRUCT_SIZE }

/// While it lives the context is current, and our queries cannot break a stream capture in another thread.
class ContextScope {
 public:
  explicit ContextScope(CUcontext context);
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;
  ~ContextScope();

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace prof
