#pragma once

#include "injection/seam/gpu_context.h"
#include "injection/seam/rank.h"

namespace prof {

/// Returns the GpuContext of a real context, or of the simulated driver's.
std::unique_ptr<GpuContext> make_cuda_context(CUcontext handle, uint32_t id, Rank& rank);

}  // namespace prof
