#pragma once

#include "model/filter_stats.h"
#include "model/settings.h"
#include "options/command_line.h"

namespace prof {

/// Says why no launch was selected and what came nearest. For a common mistake it adds a corrected command.
std::vector<std::string> explain_no_match(const FilterStats& filter_stats, const Settings& settings,
                                          const CommandLine& command);

}  // namespace prof
