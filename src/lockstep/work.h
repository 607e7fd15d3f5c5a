#pragma once

#include <cstdint>

#include "model/launch.h"
#include "model/settings.h"

namespace prof {

/// Launches with equal keys count as the same work, and may carry the passes of one result.
using WorkKey = uint64_t;

/// Covers the kernel, grid, block and shared memory, and NCCL's operations and bytes.
uint64_t launch_signature(const Launch& launch);

/// Adds the NVTX stack, without the numbers in its names, and the position within the innermost range.
/// `origin` tells graphs, and their nodes, apart.
WorkKey work_key(const Launch& launch, uint64_t origin = 0);

/// Equal for the launches that application replay pairs, in their order, from one run to the next.
uint64_t likeness_of(const Launch& launch, int device, AppMatch match);

std::string without_digits(std::string name);

/// Equal for ranges whose names differ only in their digits, as those of a loop's iterations do.
uint64_t range_key(const NvtxRange& range);

}  // namespace prof
