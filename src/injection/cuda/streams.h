#pragma once

#include "injection/cuda/driver.h"

namespace prof {

/// A stream of the agent's own, which waits for no other. It lasts as long as the current context.
CUstream make_stream();

/// The number that a stream of the program would have without ours, which come at times that depend on the options.
uint32_t stream_number(CUcontext context, CUstream stream);

}  // namespace prof
