#pragma once

#include <deque>

#include "gpu.h"

namespace scenario {

/// Launches local kernels in an unusual way, or into unusual memory. docs/testing.md lists the ways.
class Oddities {
 public:
  /// Returns false if there is no such way.
  bool launch(const std::string& way, const std::string& kernel, CUdevice device, CUstream stream);
  /// Verifies all kernels, then destroys the contexts that the way `context` made. A later launch makes a new one.
  void destroy_contexts();
  /// Throws unless every kernel had its effect exactly once.
  void verify() const;

 private:
  struct Counter {
    CUcontext context = nullptr;  ///< This is set if the kernel has a context of its own.
    CUfunction function = nullptr;
    CUdeviceptr written = 0;
    CUdeviceptr read = 0;
    uint64_t expected = 0;
  };

  Counter prepare(const std::string& way, const std::string& kernel, CUdevice device);

  std::map<std::pair<std::string, std::string>, Counter> counters_;
  std::deque<uint64_t> host_counters_;
};

}  // namespace scenario
