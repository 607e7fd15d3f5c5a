#pragma once

#include <cuda_occupancy.h>

#include <string_view>
#include <vector>

#include "injection/driver_calls.h"
#include "model/result.h"

namespace prof {

/// The metrics that come from a launch's arguments and its device rather than from counters.
class LaunchStats {
 public:
  /// For the current context's device.
  LaunchStats();

  static bool provides(std::string_view metric);

  const Device& device() const { return device_; }
  std::vector<Metric> measure(const LaunchCall& call) const;

 private:
  int attribute(CUdevice_attribute which) const;
  void add_occupancy(const LaunchCall& call, CUfunction function, std::vector<Metric>& metrics) const;

  Device device_;
  cudaOccDeviceProp limits_;
};

}  // namespace prof
