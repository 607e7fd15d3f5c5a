#pragma once

#include "orchestrator/cli/options.h"

// Application replay starts the program again for each pass, which a launcher above `prof` may not allow.
namespace prof {

/// Returns why the program that process `pid` belongs to cannot be started again, or an empty text if it can.
std::string obstacle_to_rerun(pid_t pid);
/// Switches the settings to the nearest replay mode that needs only one run, and returns the warning for that.
std::string fall_back_to_one_run(const Options& options, const std::string& obstacle, Settings& settings);
/// Rewrites the user's command with `prof` in front of the launcher, where it can start the whole job again.
std::string command_above_launcher(const Options& options);

}  // namespace prof
