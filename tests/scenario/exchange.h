#pragma once

#include <map>
#include <set>
#include <string>

#include "driver.h"

namespace scenario {

/// Opens the buffers of this rank's partners through CUDA IPC, and returns once they have opened this rank's.
/// Handles pass through files named after `job`. A buffer starts with one zeroed word for each rank of the job.
std::map<int, CUdeviceptr> exchange_buffers(const std::string& job, int rank, const std::set<int>& partners,
                                            CUdeviceptr own);

}  // namespace scenario
