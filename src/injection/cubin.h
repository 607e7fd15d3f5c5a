#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace prof {

/// What a module's symbols say about the state that its kernels have, beyond their arguments.
struct CubinSymbols {
  std::vector<std::string> kernels;
  std::vector<std::string> variables;
  std::vector<std::string> constants;
  bool prints = false;
  bool uses_heap = false;  ///< malloc, or launches from the device.
  bool uses_nvshmem = false;
};

/// Nothing of what is not a well-formed cubin.
CubinSymbols read_cubin(std::string_view image);

}  // namespace prof
