#pragma once

#include <map>
#include <string>

#include "orchestrator/cli/options.h"

namespace prof {

/// Returns the path of a file in this install's lib/prof. Throws std::runtime_error if it is missing.
std::string library_path(const std::string& name);

/// Returns the variables that make the driver and NVTX load the agent, and lead it to our socket.
std::map<std::string, std::string> injection_variables(const Options& options, const std::string& socket);

}  // namespace prof
