#pragma once

#include <string>
#include <vector>

#include "chips/counter_config.h"

namespace prof {

/// Returns the metrics that each pass serves, and marks those that need several passes. Throws std::runtime_error.
std::vector<std::vector<std::string>> metrics_by_pass(const CounterConfig& config);

/// Joins the names with commas, and cuts a long list short unless `in_full` is set.
std::string list_metrics(std::vector<std::string> names, bool in_full);

}  // namespace prof
