#pragma once

#include "chips/counter_config.h"
#include "injection/samplers/sampler.h"
#include "protocol/message.h"

// What to say when a kernel fails while it is measured.
namespace prof {

/// The error that has killed the current context, if any has. It does not wait.
CUresult context_state();

PassFault describe_fault(const Result& result, CUresult error, const Sampler& probe);
PassFault describe_fault(const Result& result, CUresult error, const CounterConfig& config, uint32_t pass);

}  // namespace prof
