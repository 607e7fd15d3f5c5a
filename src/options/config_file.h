#pragma once

#include "options/arguments.h"
#include "options/text_file.h"

namespace prof {

/// What a command line asks for. It decides which headings of a config file apply.
enum class Mode { kLaunchAndAttach, kImport, kList, kQuery };

/// Looks in the working folder, then in prof's own config folder, then in ncu's.
std::optional<std::string> find_config_file();

/// Returns the options under the mode's headings. A mistake under any heading throws std::invalid_argument.
std::vector<Argument> read_config(const std::vector<Line>& lines, Mode mode);

}  // namespace prof
