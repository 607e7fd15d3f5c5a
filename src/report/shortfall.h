#pragma once

#include <string>
#include <vector>

#include "report/store.h"

namespace prof {

/// Says, for the results that the program's end left partial, how many more launches they needed.
std::vector<std::string> describe_shortfall(Store& store);

}  // namespace prof
