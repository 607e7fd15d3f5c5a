#pragma once

#include <string>
#include <vector>

namespace prof {

struct Line {
  std::string text;    ///< In UTF-8, trimmed.
  std::string origin;  ///< "FILE:LINE".
};

/// The lines of a config or response file, whatever its line ends. A byte order mark may say that it is UTF-16.
/// These throw std::invalid_argument.
std::vector<Line> split_lines(std::string bytes, const std::string& path);
std::vector<Line> read_lines(const std::string& path, const std::string& kind);

}  // namespace prof
