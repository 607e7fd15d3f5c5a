#pragma once

#include <vector>

#include "model/launch.h"

namespace prof {

/// Returns the calling thread's frames, outermost first, from `main` or the thread's function to the call into the
/// driver. Throws std::runtime_error.
std::vector<CallFrame> native_stack();

}  // namespace prof
