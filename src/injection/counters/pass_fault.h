#pragma once

#include "injection/seam/gpu_context.h"
#include "protocol/agent.h"

// When a kernel fails while it is measured, these name the pass and its metrics, so that the user can leave them out.
namespace prof {

PassFault describe_fault(const Result& result, const GpuFault& fault, const Sampler& sampler);
PassFault describe_fault(const Result& result, const GpuFault& fault, const CounterBackend& counters, uint32_t pass);

}  // namespace prof
