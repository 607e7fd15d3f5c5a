#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace prof {

struct Dim3 {
  uint32_t x = 1;
  uint32_t y = 1;
  uint32_t z = 1;

  uint64_t volume() const { return uint64_t{x} * y * z; }
  bool operator==(const Dim3&) const = default;
};

enum class NameBase : uint8_t { kFunction, kDemangled, kMangled };

struct KernelName {
  std::string mangled;
  std::string demangled;
  std::string function;  ///< No return type, scope, template arguments or parameters.

  const std::string& as(NameBase base) const {
    if (base == NameBase::kFunction) return function;
    return base == NameBase::kDemangled ? demangled : mangled;
  }
  size_t size_bytes() const { return sizeof *this + mangled.size() + demangled.size() + function.size(); }
  bool operator==(const KernelName&) const = default;
};

struct NvtxRange {
  std::string domain;  ///< Empty for the default domain.
  std::string name;    ///< Empty for a nameless range.
  /// Which match of --nvtx-include the range began, from 1; see filter/window.h. It stays inside the agent.
  uint64_t instance = 0;

  bool operator==(const NvtxRange&) const = default;
};

/// What is not known of a frame is empty, or 0.
struct CallFrame {
  std::string module;  ///< The path of the program or library; for Python, the module's name.
  std::string file;
  uint32_t line = 0;
  std::string function;  ///< With its scope, but with no return type or parameters.

  bool operator==(const CallFrame&) const = default;
};

/// One NCCL API call, as its NVTX payload describes it.
struct NcclCall {
  std::string operation;
  uint64_t communicator = 0;  ///< Equal on all ranks of the communicator.
  uint64_t bytes = 0;
  std::optional<int> peer;   ///< For a send or a receive: the other rank, numbered within the communicator.
  std::optional<int> ranks;  ///< The communicator's size.
  /// Not known yet at the launch, so messages do not carry them: see NcclChoice.
  std::string algorithm;
  std::string protocol;
  /// Its group also launches for another communicator or GPU. Only the agent needs that.
  bool in_mixed_group = false;

  bool operator==(const NcclCall&) const = default;
};

/// How NCCL has carried out some call with this communicator, operation and size. All its ranks choose alike.
struct NcclChoice {
  uint64_t communicator = 0;
  std::string operation;
  uint64_t bytes = 0;
  std::string algorithm;
  std::string protocol;

  auto key() const { return std::tie(communicator, operation, bytes, algorithm, protocol); }
  bool operator<(const NcclChoice& other) const { return key() < other.key(); }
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
  std::optional<std::string> context_name;
  int thread = 0;
  std::vector<NvtxRange> nvtx_open;     ///< The start/end ranges, oldest first.
  std::vector<CallFrame> native_stack;  ///< Outermost first, as is the next.
  std::vector<CallFrame> python_stack;

  /// Equal for launches with the same grid, block and shared memory.
  uint64_t shape() const;
  bool operator==(const Launch&) const = default;
};

}  // namespace prof
