#pragma once

#include <atomic>
#include <unordered_map>

#include "code/cubin.h"
#include "injection/cuda/driver_calls.h"
#include "injection/memory/memory_map.h"
#include "injection/support/mutex.h"

namespace prof {

/// Tracks what kernels can change through their modules, rather than through their arguments. Any thread may use it.
class Modules {
 public:
  struct State {
    std::vector<Extent> variables;
    std::vector<Extent> constants;
    bool prints = false;
    bool uses_heap = false;
    bool uses_nvshmem = false;
  };

  void loaded(CUcontext context, const ModuleImage& module);
  void unloading(CUcontext context, const ModuleImage& module);
  /// Returns the combined state of these kernels' modules, in the current context.
  State state_of(std::span<const LaunchCall> kernels) const;
  bool any_uses_nvshmem() const { return any_uses_nvshmem_; }

 private:
  /// CUPTI does not give a module's handle, so a module is found by the names of its kernels.
  using Symbols = std::shared_ptr<const CubinSymbols>;
  std::vector<Symbols> modules_with(const char* kernel) const;

  std::atomic<bool> any_uses_nvshmem_ = false;
  mutable Mutex mutex_{LockLevel::kLeaf};
  std::map<std::pair<CUcontext, uint32_t>, Symbols> by_id_;  ///< It leaves out modules that have no state.
  std::unordered_multimap<std::string_view, Symbols> by_kernel_;
};

}  // namespace prof
