#include "injection/memory/modules.h"

#include <set>

#include "injection/cuda/api.h"

namespace prof {
namespace {

void locate(CUmodule module, const std::vector<std::string>& names, std::vector<Extent>& extents) {
  for (const std::string& name : names) {
    Extent extent;
    if (api().cuModuleGetGlobal(&extent.base, &extent.size, module, name.c_str()) == CUDA_SUCCESS && extent.size > 0) {
      extents.push_back(extent);
    }
  }
}

}  // namespace

void Modules::loaded(CUcontext context, const ModuleImage& module) {
  if (module.cubin.empty()) return;
  const auto symbols = std::make_shared<const CubinSymbols>(read_cubin(module.cubin));
  if (symbols->variables.empty() && symbols->constants.empty() && !symbols->prints && !symbols->uses_heap &&
      !symbols->uses_nvshmem)
    return;
  if (symbols->uses_nvshmem) any_uses_nvshmem_ = true;
  const std::lock_guard lock(mutex_);
  if (!by_id_.emplace(std::pair(context, module.id), symbols).second) return;
  for (const std::string& kernel : symbols->kernels) by_kernel_.emplace(kernel, symbols);
}

void Modules::unloading(CUcontext context, const ModuleImage& module) {
  const std::lock_guard lock(mutex_);
  const auto gone = by_id_.extract({context, module.id});
  if (!gone) return;
  for (const std::string& kernel : gone.mapped()->kernels) {
    for (auto [it, end] = by_kernel_.equal_range(kernel); it != end;) {
      it = it->second == gone.mapped() ? by_kernel_.erase(it) : std::next(it);
    }
  }
}

std::vector<Modules::Symbols> Modules::modules_with(const char* kernel) const {
  const std::lock_guard lock(mutex_);
  std::vector<Symbols> found;
  for (auto [it, end] = by_kernel_.equal_range(kernel); it != end; ++it) found.push_back(it->second);
  return found;
}

Modules::State Modules::state_of(std::span<const LaunchCall> kernels) const {
  State state;
  std::set<std::pair<CUmodule, const CubinSymbols*>> seen;
  for (const LaunchCall& kernel : kernels) {
    CUfunction function = resolve_function(kernel.function);
    CUmodule module = nullptr;
    const char* name = nullptr;
    if (function == nullptr || api().cuFuncGetModule(&module, function) != CUDA_SUCCESS ||
        api().cuFuncGetName(&name, function) != CUDA_SUCCESS) {
      continue;  // Nor will it launch.
    }
    for (const Symbols& symbols : modules_with(name)) {
      if (!seen.emplace(module, symbols.get()).second) continue;
      locate(module, symbols->variables, state.variables);
      locate(module, symbols->constants, state.constants);
      state.prints = state.prints || symbols->prints;
      state.uses_heap = state.uses_heap || symbols->uses_heap;
      state.uses_nvshmem = state.uses_nvshmem || symbols->uses_nvshmem;
    }
  }
  return state;
}

}  // namespace prof
