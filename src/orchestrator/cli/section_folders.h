#pragma once

#include "metrics/sections.h"
#include "options/arguments.h"

namespace prof {

/// Adds the sections of --section-folder and --section-folder-recursive. Throws std::invalid_argument.
void read_section_folders(Arguments& arguments, Registry& known, std::vector<std::string>& warnings);

}  // namespace prof
