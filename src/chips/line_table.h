#pragma once

#include <string_view>
#include <vector>

#include "model/code.h"

namespace prof {

/// Asks CUPTI for the source line at each of a function's offsets, for hosts that have no nvdisasm. The result is empty
/// if the cubin has no line information. Throws std::runtime_error if there is no CUPTI.
std::vector<Instruction> read_line_table(std::string_view cubin, const std::string& function, uint64_t size_bytes);

}  // namespace prof
