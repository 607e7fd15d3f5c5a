#pragma once

#include <string>
#include <string_view>

namespace prof {

/// CUPTI's name for a unit, such as "instruction/gpc_cycle", as reports have it: "inst/cycle".
std::string short_unit(std::string_view unit);

}  // namespace prof
