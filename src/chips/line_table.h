#pragma once

#include <string_view>
#include <vector>

#include "model/code.h"

namespace prof {

/// A function's offsets with their source lines, by CUPTI, for where there is no nvdisasm. Empty if it has no line
/// information. Throws std::runtime_error if there is no CUPTI.
std::vector<Instruction> read_line_table(std::string_view cubin, const std::string& function, uint64_t size_bytes);

}  // namespace prof
