#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace prof {

/// The text with control characters and invalid UTF-8 written as \xNN, so that it cannot drive a terminal.
std::string printable(std::string_view text);

/// The text cut to about that length, with "..." if anything is gone.
std::string abridged(std::string_view text, size_t most_bytes);

std::string lower_case(std::string_view text);

/// The length of the white space character that starts the text, or 0. Web pages and editors leave some beyond ASCII.
size_t space_length(std::string_view text);
std::string_view trimmed(std::string_view text);

/// The trimmed parts between the separators. An empty text has one empty part.
std::vector<std::string> split_list(std::string_view text, char separator = ',');
std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// A path without its folders.
std::string_view base_name(std::string_view path);

/// "rank 3", or "ranks 0-2, 5".
std::string rank_list(std::vector<int> ranks);

/// "1 pass", "9 passes".
std::string counted(uint64_t count, std::string_view one, std::string_view many);

/// Nothing unless the whole text is a decimal number.
std::optional<int> parse_int(std::string_view text);

/// FNV-1a: equal on every host and in every build, which std::hash does not promise.
uint64_t stable_hash(std::string_view bytes);
/// A hash of two numbers, in that order.
constexpr uint64_t hash_pair(uint64_t first, uint64_t second) {
  const uint64_t sum = (first ^ first >> 29) * 0x9e3779b97f4a7c15 + second;
  return (sum ^ sum >> 32) * 0xd6e8feb86659fd93 + 1;
}

}  // namespace prof
