#pragma once

#include "orchestrator/cli/options.h"

namespace prof {

/// The replay mode and its options, for a run. After the filters and the communicator.
void read_replay(Arguments& arguments, Options& options);

/// Why the program that this process is part of could not start again below the launcher above `prof`. Empty if it can.
std::string bar_to_rerun(pid_t pid);
/// Changes the settings to the like mode that needs one run, and returns the warning.
std::string keep_to_one_run(const Options& options, const std::string& bar, Settings& settings);

/// The command to use where the launcher above `prof` does not let the program start twice.
std::string command_above_launcher(const Options& options);

}  // namespace prof
