#pragma once

#include <string>
#include <vector>

namespace prof {

struct Line {
  std::string text;    ///< In UTF-8, trimmed.
  std::string origin;  ///< "FILE:LINE".
};

/// Splits a file's bytes into lines, whatever its line ends. It is UTF-8, unless a byte order mark says UTF-16.
/// Throws std::invalid_argument if it is not text.
std::vector<Line> split_lines(const std::string& bytes, const std::string& path);
/// Reads and splits a file. An error calls it `kind`, such as "config file".
std::vector<Line> read_lines(const std::string& path, const std::string& kind);

}  // namespace prof
