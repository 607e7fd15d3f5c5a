#pragma once

#include <string>
#include <vector>

#include "chips/counter_config.h"

namespace prof {

/// The metrics that draw on each pass; one that draws on several is marked. Throws std::runtime_error.
std::vector<std::vector<std::string>> metrics_by_pass(const CounterConfig& config);

/// With commas. Unless `in_full`, a long list is cut.
std::string list_metrics(std::vector<std::string> names, bool in_full);

}  // namespace prof
