#include "injection/api.h"

#include <dlfcn.h>

#include <vector>

#include "model/launcher.h"

namespace prof {
namespace {

// Twice, so that the driver's version suffixes, which cuda.h adds with macros, are part of the text.
#define PROF_TEXT(name) #name
#define PROF_SYMBOL(name) PROF_TEXT(name)

std::string cupti_soname() { return "libcupti.so." + std::to_string(CUDA_VERSION / 1000); }

std::vector<std::string> toolkit_directories() {
  std::vector<std::string> directories;
  for (const auto& root : {process_variable("CUDA_HOME"), process_variable("CUDA_PATH"),
                           process_variable("CONDA_PREFIX"), std::optional<std::string>("/usr/local/cuda")}) {
    if (!root) continue;
    for (const char* below : {"/lib64/", "/extras/CUPTI/lib64/", "/lib/"}) directories.push_back(*root + below);
  }
  directories.emplace_back(PROF_BUILD_CUPTI_DIRECTORY "/");
  return directories;
}

void* open_cupti() {
  // By name first: that finds a copy which the program has loaded, or has put on its library path.
  if (void* library = dlopen(cupti_soname().c_str(), RTLD_NOW)) return library;
  for (const std::string& directory : toolkit_directories()) {
    void* library = dlopen((directory + cupti_soname()).c_str(), RTLD_NOW);
    if (library == nullptr) continue;
    // CUPTI opens these by name, and would not look beside itself.
    for (const char* name : {"libnvperf_host.so", "libnvperf_target.so"}) dlopen((directory + name).c_str(), RTLD_NOW);
    return library;
  }
  throw std::runtime_error(cupti_soname() + " was not found. Set CUDA_HOME to a CUDA toolkit that has it");
}

template <class Function>
void bind(Function& function, void* library, const char* symbol, const char* remedy) {
  function = reinterpret_cast<Function>(dlsym(library, symbol));
  if (function == nullptr) throw std::runtime_error(std::string(symbol) + " is missing. " + remedy);
}

Api load_driver() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr) throw std::runtime_error("libcuda.so.1 was not found");
  Api loaded;
#define PROF_BIND(name) bind(loaded.name, driver, PROF_SYMBOL(name), "The NVIDIA driver is too old for prof");
  PROF_DRIVER_FUNCTIONS(PROF_BIND)
#undef PROF_BIND
  loaded.simulated = dlsym(driver, "profSimulatedDriver") != nullptr;
  return loaded;
}

Api add_cupti(Api loaded) {
  void* cupti = open_cupti();
#define PROF_BIND(name) bind(loaded.name, cupti, #name, "The CUPTI that this program uses is too old for prof");
  PROF_CUPTI_FUNCTIONS(PROF_BIND)
#undef PROF_BIND
  return loaded;
}

}  // namespace

const Api& driver_api() {
  static const Api loaded = load_driver();
  return loaded;
}

const Api& api() {
  static const Api loaded = add_cupti(driver_api());
  return loaded;
}

void check(CUresult result, const char* call) {
  if (result == CUDA_SUCCESS) return;
  const char* name = nullptr;
  api().cuGetErrorName(result, &name);
  throw std::runtime_error(std::string(call) + " failed with " + (name != nullptr ? name : std::to_string(result)));
}

void check(CUptiResult result, const char* call) {
  if (result == CUPTI_SUCCESS) return;
  const char* name = nullptr;
  api().cuptiGetResultString(result, &name);
  throw CuptiError(std::string(call) + " failed with " + (name != nullptr ? name : std::to_string(result)), result);
}

ContextScope::ContextScope(CUcontext context) {
  PROF_CALL(cuCtxPushCurrent, context);
  api().cuThreadExchangeStreamCaptureMode(&mode_);
}

ContextScope::~ContextScope() {
  api().cuThreadExchangeStreamCaptureMode(&mode_);
  CUcontext popped = nullptr;
  api().cuCtxPopCurrent(&popped);
}

}  // namespace prof
