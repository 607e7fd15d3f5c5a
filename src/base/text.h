#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace prof {

/// Writes control characters and invalid UTF-8 as \xNN, so that the text cannot drive a terminal.
std::string printable(std::string_view text);

/// Cuts the text to that length, and adds "..." if it was longer.
std::string abridged(std::string_view text, size_t most_bytes);

std::string lower_case(std::string_view text);

/// Returns the length of the white space character that starts the text, or 0. It also knows the non-ASCII spaces
/// and the byte order mark, which web pages and editors leave in files.
size_t space_length(std::string_view text);
std::string_view trimmed(std::string_view text);

/// Splits the text and trims each part. An empty text has one empty part.
std::vector<std::string> split_list(std::string_view text, char separator = ',');
std::string join(const std::vector<std::string>& parts, std::string_view separator);

/// Returns the last part of a path.
std::string_view base_name(std::string_view path);

/// Returns "rank 3" or "ranks 0-2, 5".
std::string rank_list(std::vector<int> ranks);

/// Returns "1 pass" or "9 passes".
std::string counted(uint64_t count, std::string_view one, std::string_view many);

/// Returns nothing unless the whole text is a decimal number.
std::optional<int> parse_int(std::string_view text);

/// Hashes with FNV-1a, which unlike std::hash gives the same value on every host and in every build.
uint64_t stable_hash(std::string_view bytes);
/// Hashes two numbers, whose order matters.
constexpr uint64_t hash_pair(uint64_t first, uint64_t second) {
  const uint64_t sum = (first ^ first >> 29) * 0x9e3779b97f4a7c15 + second;
  return (sum ^ sum >> 32) * 0xd6e8feb86659fd93 + 1;
}

}  // namespace prof
