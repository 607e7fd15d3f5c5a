#pragma once

#include <string_view>
#include <vector>

#include "model/code.h"

namespace prof {

/// Reads one function's instructions from the output of `nvdisasm -c -g -hex`. Branch labels become offsets.
std::vector<Instruction> read_nvdisasm(std::string_view output, std::string_view function);

}  // namespace prof
