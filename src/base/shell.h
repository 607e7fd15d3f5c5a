#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace prof {

/// Quotes the words so that a shell reads them back unchanged. The line is printable: a word with a control character
/// is written as $'...', which bash, zsh and ksh know.
std::string shell_line(const std::vector<std::string>& words);

/// Splits one line as a shell does, with quotes, backslashes and # comments, but expands nothing.
/// Throws std::invalid_argument if a quote is not closed.
std::vector<std::string> shell_words(std::string_view line);

}  // namespace prof
