#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace prof {

struct Dim3 {
  uint32_t x = 1;
  uint32_t y = 1;
  uint32_t z = 1;

  uint64_t volume() const { return uint64_t{x} * y * z; }
  bool operator==(const Dim3&) const = default;
};

struct KernelName {
  std::string mangled;
  std::string demangled;
  std::string function;  ///< No return type, scope, template arguments or parameters.

  bool operator==(const KernelName&) const = default;
};

struct NvtxRange {
  std::string domain;  ///< Empty for the default domain.
  std::string name;    ///< Empty for a nameless range.

  bool operator==(const NvtxRange&) const = default;
};

/// One NCCL API call, as its NVTX payload describes it.
struct NcclCall {
  std::string operation;
  uint64_t communicator = 0;  ///< Equal on all ranks of the communicator.
  uint64_t bytes = 0;
  std::optional<int> peer;  ///< For a send or a receive: the other rank, numbered within the communicator.

  bool operator==(const NcclCall&) const = default;
};

struct Launch {
  KernelName kernel;
  Dim3 grid;
  Dim3 block;
  uint32_t shared_bytes = 0;
  uint32_t context = 0;
  uint32_t stream = 0;
  std::optional<std::string> stream_name;
  std::vector<NvtxRange> nvtx_stack;  ///< Outermost first, all domains.
  uint32_t position = 0;              ///< How many equal launches the innermost range made before this one.
  std::vector<NcclCall> nccl_calls;

  bool operator==(const Launch&) const = default;
};

}  // namespace prof
