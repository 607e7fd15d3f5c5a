#pragma once

#include <vector>

#include "options/arguments.h"

// A config file that merely lies in the working folder may be a stranger's.
namespace prof {

/// Throws std::invalid_argument if one of its options names a file to write outside that folder, or a library.
void confine_to_folder(const std::vector<Argument>& config);

/// Whether its options would keep the user from seeing that it was read.
bool hides_itself(const std::vector<Argument>& config);

}  // namespace prof
