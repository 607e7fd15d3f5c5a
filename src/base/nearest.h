#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace prof {

/// Returns up to `most` distinct candidates, those most like the word first. Letter case does not matter.
std::vector<std::string> nearest(std::string_view word, const std::vector<std::string>& candidates, size_t most);

/// Returns " Nearest: a, b, c." to end an error with, or an empty text if there are no candidates.
std::string suggest(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace prof
