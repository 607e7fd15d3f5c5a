#pragma once

#include <optional>
#include <string>
#include <vector>

#include "options/arguments.h"
#include "options/text_file.h"

namespace prof {

/// What a command line asks for. It decides which headings of a config file apply.
enum class Mode { kLaunchAndAttach, kImport, kList, kQuery };

/// The first config file in the usual places, if there is one.
std::optional<std::string> find_config_file();

/// The options under the mode's headings. A mistake under any heading throws std::invalid_argument.
std::vector<Argument> read_config(const std::vector<Line>& lines, Mode mode);

}  // namespace prof
