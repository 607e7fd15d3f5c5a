#include "chips/passes.h"

#include <fmt/format.h>

#include "base/text.h"
#include "chips/cupti.h"
#include "chips/metric_anatomy.h"

namespace prof {

std::vector<std::vector<std::string>> metrics_by_pass(const CounterConfig& config) {
  if (host_api().simulated) throw std::runtime_error("libnvperf_host cannot read the simulated driver's images");
  const MetricAnatomy anatomy(config.chip());
  std::vector<std::vector<std::string>> held(config.passes());
  for (const std::string& metric : config.names()) {
    const auto passes = anatomy.passes_of(metric, config.image());
    for (const size_t pass : passes) held.at(pass).push_back(metric + (passes.size() > 1 ? " (part)" : ""));
  }
  return held;
}

std::string list_metrics(std::vector<std::string> names, bool in_full) {
  constexpr size_t kMostListed = 40;
  const size_t more = in_full || names.size() <= kMostListed ? 0 : names.size() - kMostListed;
  names.resize(names.size() - more);
  return join(names, ", ") + (more > 0 ? fmt::format(" and {} more, which --verbose lists", more) : "");
}

}  // namespace prof
