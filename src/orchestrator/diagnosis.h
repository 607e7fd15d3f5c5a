#pragma once

#include <string>
#include <vector>

#include "model/census.h"
#include "model/settings.h"
#include "options/command_line.h"

namespace prof {

/// Why nothing was selected, what came nearest, and where a usual slip explains it, a corrected command.
std::vector<std::string> explain_no_match(const Census& census, const Settings& settings, const CommandLine& command);

}  // namespace prof
