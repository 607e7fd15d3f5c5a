#pragma once

#include <map>
#include <string>

#include "model/settings.h"

namespace prof {

/// The agent library that belongs to this executable. Throws std::runtime_error if it is missing.
std::string agent_path();

/// The variables that make the driver and NVTX load the agent, and lead it to our socket.
std::map<std::string, std::string> injection_variables(const Settings& settings, const std::string& socket);

}  // namespace prof
