#pragma once

#include <string>

// These choose the copy of CUPTI to use. Those of CUDA 12.9 and 13 have the same interface, so one build serves both.
namespace prof {

/// Prefers a copy that the process has already loaded, as two cannot work side by side. Throws std::runtime_error.
void* cupti_library();
/// Opens one of the libraries that come with CUPTI. Throws std::runtime_error.
void* cupti_companion(const std::string& name);
/// Throws std::runtime_error, with the remedy, unless `prof` works with the loaded CUPTI. It needs a driver.
void check_cupti_version();

}  // namespace prof
