#pragma once

#include <map>
#include <set>
#include <string>

#include "driver.h"

namespace scenario {

/// Opens the buffers of the `targets` through CUDA IPC, and returns once the `sources` have opened this rank's.
/// Handles pass through files named after `job`. A buffer starts with one zeroed word for each rank of the job.
std::map<int, CUdeviceptr> exchange_buffers(const std::string& job, int rank, const std::set<int>& targets,
                                            const std::set<int>& sources, CUdeviceptr own);

}  // namespace scenario
