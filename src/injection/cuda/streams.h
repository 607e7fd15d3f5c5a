#pragma once

#include "injection/cuda/driver.h"

namespace prof {

/// Creates a stream of the agent's own, which waits for no other. It lasts as long as the current context.
CUstream make_stream();

/// Returns the number that the program's stream would have without the agent's streams. Those are created at times that
/// depend on the options, and would otherwise shift the numbers from run to run.
uint32_t stream_number(CUcontext context, CUstream stream);

}  // namespace prof
