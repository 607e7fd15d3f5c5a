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

/// Says whether a loop that runs until `stop_file` exists goes on. All ranks end it after the same number of laps.
bool may_begin_lap(const std::string& stop_file, uint64_t lap);

}  // namespace scenario
