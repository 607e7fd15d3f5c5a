#pragma once

#include <vector>

#include "model/launch.h"

namespace prof {

/// The calling thread's Python frames, outermost first. Empty if it runs no Python, or the process has none.
/// Throws std::runtime_error if the interpreter is too old, or its lock stays taken.
std::vector<CallFrame> python_stack();

}  // namespace prof
