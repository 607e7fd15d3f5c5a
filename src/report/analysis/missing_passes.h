#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/store/store.h"

namespace prof {

/// Says, for the results that the program's end left partial, how many more launches they needed.
std::vector<std::string> describe_shortfall(Store& store);

/// Where each piece of work got one result: how long the step is, and how many launches the results stand for.
std::optional<std::string> describe_coverage(Store& store);

}  // namespace prof
