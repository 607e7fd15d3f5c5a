#pragma once

#include <string>
#include <vector>

#include "report/store/store.h"

namespace prof {

/// Says which rank is slow and why. It returns at least one line, and the first is the main finding.
std::vector<std::string> judge_ranks(Store& store);

}  // namespace prof
