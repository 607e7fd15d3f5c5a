#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace prof {

/// Up to `most` different candidates, the most like the word first. Letter case does not count.
std::vector<std::string> nearest(std::string_view word, const std::vector<std::string>& candidates, size_t most);

/// " Nearest: a, b, c.", to end an error with. Empty if there are no candidates.
std::string suggest(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace prof
