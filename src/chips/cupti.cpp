#include "chips/cupti.h"

#include <cuda.h>
#include <dlfcn.h>

#include <vector>

#include "model/launcher.h"

namespace prof {
namespace {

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

HostApi load_host_api() {
  HostApi loaded;
#define PROF_BIND(name) bind_symbol(loaded.name, cupti_library(), #name, kOldCuptiRemedy);
  PROF_HOST_FUNCTIONS(PROF_BIND)
#undef PROF_BIND
  loaded.simulated = dlsym(cupti_library(), "profSimulatedDriver") != nullptr;
  return loaded;
}

}  // namespace

void* open_toolkit_library(const std::string& name) {
  // By name first: that finds a copy which the program has loaded, or has put on its library path.
  if (void* library = dlopen(name.c_str(), RTLD_NOW)) return library;
  for (const std::string& directory : toolkit_directories()) {
    void* library = dlopen((directory + name).c_str(), RTLD_NOW);
    if (library == nullptr) continue;
    // CUPTI opens these by name, and would not look beside itself.
    for (const char* helper : {"libnvperf_host.so", "libnvperf_target.so"})
      dlopen((directory + helper).c_str(), RTLD_NOW);
    return library;
  }
  throw std::runtime_error(name + " was not found. Set CUDA_HOME to a CUDA toolkit that has it");
}

void* cupti_library() {
  static void* const library = open_toolkit_library("libcupti.so." + std::to_string(CUDA_VERSION / 1000));
  return library;
}

void* find_symbol(void* library, const char* symbol, const char* remedy) {
  void* address = dlsym(library, symbol);
  if (address == nullptr) throw std::runtime_error(std::string(symbol) + " is missing. " + remedy);
  return address;
}

const HostApi& host_api() {
  static const HostApi loaded = load_host_api();
  return loaded;
}

void check(CUptiResult result, const char* call) {
  if (result == CUPTI_SUCCESS) return;
  const char* name = nullptr;
  host_api().cuptiGetResultString(result, &name);
  throw CuptiError(std::string(call) + " failed with " + (name != nullptr ? name : std::to_string(result)), result);
}

}  // namespace prof
