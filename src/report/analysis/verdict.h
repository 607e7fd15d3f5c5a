#pragma once

#include <string>
#include <vector>

#include "report/store/store.h"

namespace prof {

/// Which rank is slow and why, in sentences. There is at least one, and the first is the main finding.
std::vector<std::string> judge_ranks(Store& store);

}  // namespace prof
