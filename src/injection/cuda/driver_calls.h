#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "injection/cuda/driver.h"
#include "model/launch.h"

struct CUpti_Subscriber_st;

namespace prof {

/// What a driver call means to the agent.
enum class CallKind : uint8_t {
  kIgnored,
  kLaunch,
  kGraphLaunch,
  kOpaqueLaunch,  ///< Runs kernels that we cannot select.
  kChangeGraph,
  kCopy,  ///< Or anything else but a kernel that writes device memory.
  kSynchronousCopy,
  kSynchronise,
  kBeginCapture,
  kEndCapture,
  kCreateContext,
  kReleaseContext,
  kChangeMemory,  ///< Allocates, frees, maps or shares it.
  kProfilerStart,
  kProfilerStop,
};

/// One table decides both which callbacks are enabled and what they mean.
class CallTable {
 public:
  explicit CallTable(std::span<const CallId> memory_calls);

  CallKind kind(CallId id) const { return id < kinds_.size() ? kinds_[id] : CallKind::kIgnored; }
  void enable(CUpti_Subscriber_st* subscriber) const;

 private:
  std::array<CallKind, 2048> kinds_{};
};

/// The arguments of any of the launch calls. Valid only inside its callback.
struct LaunchCall {
  CUfunction function = nullptr;
  Dim3 grid;
  Dim3 block;
  uint32_t shared_bytes = 0;
  CUstream stream = nullptr;  ///< CU_STREAM_PER_THREAD where the call's variant implies it.
  void** arguments = nullptr;
  void** extra = nullptr;
  std::span<const CUlaunchAttribute> attributes;
  bool cooperative = false;     ///< By the call's variant, rather than by an attribute.
  CUgraphExec graph = nullptr;  ///< In place of a function.

  uint64_t cluster_size() const;
  /// The bytes of each argument or, where they were packed, of all together.
  std::vector<std::span<const char>> argument_bytes() const;
  /// Makes the launch, perhaps again.
  CUresult make() const;
};

/// For a call of kind kLaunch or kGraphLaunch. The function is null if the program passed no configuration.
LaunchCall decode_launch(CallId id, const void* parameters);

/// The same for a kLaunch's function alone.
CUfunction launched_function(CallId id, const void* parameters);

/// The parameters of a callback, as the struct that its id implies.
template <class Parameters>
const Parameters& as(const void* parameters) {
  return *static_cast<const Parameters*>(parameters);
}

/// For a call of kind kCreateContext: false if it only retains a primary context that exists.
bool makes_new_context(CallId id, const void* parameters);

/// The runtime launches CUkernel handles in place of functions. Null if the handle is neither.
CUfunction resolve_function(CUfunction handle);

}  // namespace prof
