#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/store/store.h"

namespace prof {

/// Says which rank is slow and why. It returns at least one line, and the first is the main finding.
std::vector<std::string> judge_ranks(Store& store);

/// Returns the verdict's sentence on the rank whose lateness at the gates costs most, if any is late.
std::optional<std::string> describe_latest_rank(Store& store);

/// Tells the user how many more launches the results that are still partial would have needed.
std::vector<std::string> describe_missing_passes(Store& store);

/// Tells the user how long the step is and how many launches the results stand for, if each piece of work got one.
std::optional<std::string> describe_coverage(Store& store);

}  // namespace prof
