#include "injection/memory/modules.h"

#include <set>

#include "injection/cuda/api.h"

namespace prof {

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
      continue;  // Such a kernel cannot be launched either.
    }
    const auto locate = [&](const std::vector<std::string>& variables, std::vector<Extent>& extents) {
      for (const std::string& variable : variables) {
        Extent extent;
        const CUresult found = api().cuModuleGetGlobal(&extent.base, &extent.size, module, variable.c_str());
        if (found == CUDA_SUCCESS && extent.size > 0) extents.push_back(extent);
      }
    };
    for (const Symbols& symbols : modules_with(name)) {
      if (!seen.emplace(module, symbols.get()).second) continue;
      locate(symbols->variables, state.variables);
      locate(symbols->constants, state.constants);
      state.prints = state.prints || symbols->prints;
      state.uses_heap = state.uses_heap || symbols->uses_heap;
      state.uses_nvshmem = state.uses_nvshmem || symbols->uses_nvshmem;
    }
  }
  return state;
}

}  // namespace prof
