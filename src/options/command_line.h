#pragma once

#include "options/arguments.h"
#include "options/text_file.h"

namespace prof {

using ResponseReader = std::function<std::vector<Line>(const std::string& path)>;
inline std::vector<Line> read_response_file(const std::string& path) { return read_lines(path, "response file"); }

/// Parses the words after prof's own name. The options end at "--", or at the first word that is neither an option
/// nor an option's value. Until then, "@FILE" stands for the words in that file. Throws std::invalid_argument.
CommandLine read_command_line(const std::vector<std::string>& words, const ResponseReader& reader = read_response_file);

/// Returns words that `read_command_line` reads back as the same options and program.
std::vector<std::string> words_of(const CommandLine& command);

}  // namespace prof
