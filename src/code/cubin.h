#pragma once

#include <cstdint>
#include <optional>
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

struct CubinFunction {
  uint64_t symbol = 0;  ///< Its index, by which nvdisasm knows it.
  uint64_t size_bytes = 0;
};

std::optional<CubinFunction> find_function(std::string_view image, std::string_view name);

}  // namespace prof
