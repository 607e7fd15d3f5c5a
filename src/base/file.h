#pragma once

#include <fstream>
#include <sstream>
#include <string>

namespace prof {

/// Returns the whole file, or "" if it cannot be read. It does not ask for the size, so it also works in /proc.
inline std::string read_file(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

}  // namespace prof
