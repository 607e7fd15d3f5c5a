#include "injection/counters/result_metrics.h"

#include <fmt/format.h>

#include <algorithm>

#include "model/launch_metrics.h"

namespace prof {

void add_empty_metrics(Result& result, const CounterPlan* plan, Rank& rank) {
  const Settings& settings = rank.settings();
  std::vector<Metric>& metrics = result.metrics;
  const auto add_unknown = [&](const std::string& name) {
    const std::string reason = "no such metric on " + (plan != nullptr ? plan->chip : result.device.name);
    rank.tell(Notice::Level::kError, fmt::format("--metrics {}: {}. The other metrics are collected.", name, reason));
    metrics.push_back({.name = name, .reason = reason});
  };
  for (const std::string& name : settings.named_metrics) {
    if (!is_launch_metric(name) || result.find(name) != nullptr) continue;
    if (result.workload == Workload::kGraph || result.workload == Workload::kRange) {
      metrics.push_back({.name = name, .reason = "only a single kernel has it"});
    } else {
      add_unknown(name);
    }
  }
  if (plan == nullptr) {
    for (const std::string& name : settings.all_metrics()) {
      if (!is_launch_metric(name) && result.find(name) == nullptr) metrics.push_back({.name = name});
    }
    return;
  }
  for (const std::string& name : plan->unknown) add_unknown(name);
  metrics.insert(metrics.end(), plan->metrics.begin(), plan->metrics.end());
  for (const auto& sampler : plan->samplers) {
    for (Metric& metric : sampler->metrics()) {
      if (std::ranges::find(metrics, metric) == metrics.end()) metrics.push_back(std::move(metric));
    }
  }
}

}  // namespace prof
