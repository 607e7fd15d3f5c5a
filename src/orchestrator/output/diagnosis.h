#pragma once

#include <string>
#include <vector>

#include "model/filter_stats.h"
#include "model/settings.h"
#include "options/command_line.h"

namespace prof {

/// Why nothing was selected, what came nearest, and where a usual slip explains it, a corrected command.
std::vector<std::string> explain_no_match(const FilterStats& filter_stats, const Settings& settings,
                                          const CommandLine& command);

}  // namespace prof
