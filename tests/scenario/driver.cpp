#include "driver.h"

#include <dlfcn.h>

#include <stdexcept>
#include <string>

namespace scenario {

void* driver_function(const char* symbol) {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  if (library == nullptr) throw std::runtime_error("there is no CUDA driver; without a GPU, run it under on-sim");
  void* function = dlsym(library, symbol);
  if (function == nullptr) throw std::runtime_error(std::string("the driver lacks ") + symbol);
  return function;
}

void check(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS) throw std::runtime_error(std::string(call) + " failed with " + std::to_string(result));
}

}  // namespace scenario
