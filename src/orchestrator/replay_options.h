#pragma once

#include "orchestrator/options.h"

namespace prof {

/// The replay mode and its options, for a run. After the filters and the communicator.
void read_replay(Arguments& arguments, Options& options);

/// The command to use where the launcher above `prof` does not let the program start twice.
std::string command_above_launcher(const Options& options);

}  // namespace prof
