#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace prof {

/// The text with control characters and invalid UTF-8 written as \xNN, so that it cannot drive a terminal.
std::string printable(std::string_view text);

/// The words as a command line that a POSIX shell reads back unchanged.
std::string shell_line(const std::vector<std::string>& words);

/// "rank 3", or "ranks 0-2, 5".
std::string rank_list(std::vector<int> ranks);

/// "1 pass", "9 passes".
std::string counted(uint64_t count, std::string_view one, std::string_view many);

/// Nothing unless the whole text is a decimal number.
std::optional<int> parse_int(std::string_view text);

/// FNV-1a: equal on every host and in every build, which std::hash does not promise.
uint64_t stable_hash(std::string_view bytes);

}  // namespace prof
