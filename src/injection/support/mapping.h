#pragma once

#include <cstdint>
#include <string>

namespace prof {

/// A program or library as it is loaded.
struct Mapping {
  std::string path;
  uintptr_t bias = 0;
};

/// The path is empty for code that is in no file. Unlike dladdr, it does not search the file's symbols.
Mapping mapping_at(uintptr_t address);

}  // namespace prof
