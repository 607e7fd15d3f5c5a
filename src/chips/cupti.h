#pragma once

#include <cupti_profiler_host.h>
#include <cupti_result.h>

#include <stdexcept>
#include <string>

#include "chips/cupti_library.h"

// This opens CUPTI at run time, and binds its host half: the functions that need no driver or GPU.
namespace prof {

#define PROF_HOST_FUNCTIONS(X)            \
  X(cuptiGetResultString)                 \
  X(cuptiProfilerHostConfigAddMetrics)    \
  X(cuptiProfilerHostDeinitialize)        \
  X(cuptiProfilerHostEvaluateToGpuValues) \
  X(cuptiProfilerHostGetBaseMetrics)      \
  X(cuptiProfilerHostGetConfigImage)      \
  X(cuptiProfilerHostGetConfigImageSize)  \
  X(cuptiProfilerHostGetMetricProperties) \
  X(cuptiProfilerHostGetNumOfPasses)      \
  X(cuptiProfilerHostGetSubMetrics)       \
  X(cuptiProfilerHostGetSupportedChips)   \
  X(cuptiProfilerHostInitialize)

/// Declares a member that points to the function of the same name.
#define PROF_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)

struct HostApi {
  PROF_HOST_FUNCTIONS(PROF_DECLARE)
  bool simulated = false;
};

/// Loads CUPTI on first use. Throws std::runtime_error with the remedy.
const HostApi& host_api();

/// Throws std::runtime_error if the library lacks the symbol.
void* find_symbol(void* library, const char* symbol, const char* remedy);

template <class Function>
void bind_symbol(Function& function, void* library, const char* symbol, const char* remedy) {
  function = reinterpret_cast<Function>(find_symbol(library, symbol, remedy));
}

inline constexpr const char* kOldCuptiRemedy =
    "The CUPTI that was loaded is too old: prof needs that of CUDA 12.9 or 13.x";

struct CuptiError : std::runtime_error {
  CuptiError(const std::string& text, CUptiResult code) : std::runtime_error(text), result(code) {}
  CUptiResult result;
};

void check(CUptiResult result, const char* call);

/// Calls a host function and throws if it fails.
#define PROF_HOST_CALL(function, ...) ::prof::check(::prof::host_api().function(__VA_ARGS__), #function)

/// Declares one of CUPTI's parameter structs, zeroed and sized.
#define PROF_PARAMS(Type, name) \
  Type name { .structSize = Type##_STRUCT_SIZE }

/// Declares a parameter struct that has grown since CUDA 13.0, sized only up to that field. CUPTI refuses a size
/// beyond its own, and the copy that is loaded may be older than the headers of the build.
#define PROF_PARAMS_UP_TO(Type, name, last_field) \
  Type name { .structSize = CUPTI_PROFILER_STRUCT_SIZE(Type, last_field) }

}  // namespace prof
