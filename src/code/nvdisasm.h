#pragma once

#include <string_view>
#include <vector>

#include "model/code.h"

namespace prof {

/// One function's instructions in the output of `nvdisasm -c -g -hex`, with offsets in place of labels.
std::vector<Instruction> read_nvdisasm(std::string_view output, std::string_view function);

}  // namespace prof
