#include "injection/counters/pass_fault.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "base/text.h"
#include "chips/passes.h"
#include "model/sampler_metrics.h"

namespace prof {
namespace {

PassFault fault_over(const Result& result, CUresult error, std::vector<std::string> metrics, bool is_exact) {
  const bool patched = is_exact && std::any_of(metrics.begin(), metrics.end(), needs_patching);
  if (patched) std::erase_if(metrics, std::not_fn(needs_patching));
  return {fmt::format("Rank {}: \"{}\" {} ({}) in pass {} of {}{}.", result.process.rank,
                      abridged(result.launch.kernel.function, 200),
                      error == CUDA_ERROR_LAUNCH_TIMEOUT ? "was stopped by the display's watchdog" : "faulted",
                      name_of(error), result.passes_done + 1, result.passes_total,
                      patched ? ", which instruments the kernel and makes it far slower" : ""),
          std::move(metrics)};
}

}  // namespace

CUresult context_state() {
  CUevent event = nullptr;
  const CUresult state = api().cuEventCreate(&event, CU_EVENT_DISABLE_TIMING);
  if (state == CUDA_SUCCESS) api().cuEventDestroy(event);
  return state;
}

PassFault describe_fault(const Result& result, CUresult error, const Sampler& probe) {
  std::vector<std::string> names;
  for (Metric& metric : probe.metrics()) names.push_back(std::move(metric.name));
  return fault_over(result, error, std::move(names), true);
}

PassFault describe_fault(const Result& result, CUresult error, const CounterConfig& config, uint32_t pass) {
  std::vector<std::string> names;
  try {
    names = metrics_by_pass(config).at(pass);
  } catch (const std::runtime_error&) {
    std::copy_if(config.names().begin(), config.names().end(), std::back_inserter(names), [&](const auto& name) {
      const Metric* metric = result.find(name);
      return metric != nullptr && !metric->measured();
    });
    return fault_over(result, error, std::move(names), false);
  }
  for (std::string& name : names) name = name.substr(0, name.find(' '));
  return fault_over(result, error, std::move(names), true);
}

}  // namespace prof
