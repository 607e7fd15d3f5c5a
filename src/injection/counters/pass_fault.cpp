#include "injection/counters/pass_fault.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "base/text.h"
#include "model/sampler_metrics.h"

namespace prof {
namespace {

/// `is_exact` says that the metrics are known to be those of the pass.
PassFault fault_over(const Result& result, const GpuFault& fault, std::vector<std::string> metrics, bool is_exact) {
  const bool patched = is_exact && std::any_of(metrics.begin(), metrics.end(), needs_patching);
  if (patched) std::erase_if(metrics, std::not_fn(needs_patching));
  return {fmt::format("Rank {}: \"{}\" {} ({}) in pass {} of {}{}.", result.process.rank,
                      abridged(result.launch.kernel.function, 200),
                      fault.by_watchdog ? "was stopped by the display's watchdog" : "faulted", fault.error,
                      result.passes_done + 1, result.passes_total,
                      patched ? ", which instruments the kernel and makes it far slower" : ""),
          std::move(metrics)};
}

}  // namespace

PassFault describe_fault(const Result& result, const GpuFault& fault, const Sampler& sampler) {
  std::vector<std::string> names;
  for (Metric& metric : sampler.metrics()) names.push_back(std::move(metric.name));
  return fault_over(result, fault, std::move(names), true);
}

PassFault describe_fault(const Result& result, const GpuFault& fault, const CounterBackend& counters, uint32_t pass) {
  try {
    return fault_over(result, fault, counters.metrics_of_pass(pass), true);
  } catch (const std::runtime_error&) {
    std::vector<std::string> unmeasured;
    for (const Metric& planned : counters.plan().metrics) {
      const Metric* metric = result.find(planned.name);
      if (planned.reason.empty() && metric != nullptr && !metric->measured()) unmeasured.push_back(planned.name);
    }
    return fault_over(result, fault, std::move(unmeasured), false);
  }
}

}  // namespace prof
