#pragma once

#include <string>
#include <string_view>

namespace prof {

/// Turns CUPTI's name for a unit, such as "instruction/gpc_cycle", into the one that reports use: "inst/cycle".
std::string short_unit(std::string_view unit);

}  // namespace prof
