#include "chips/counter_config.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <set>

#include "model/launch_metrics.h"

namespace prof {

Chip::Names set_aside_link_metrics(Chip::Names& metrics) {
  const auto is_link = [](const std::string& name) {
    return name.starts_with("nvlrx__") || name.starts_with("nvltx__") || name.starts_with("pcie__") ||
           name.starts_with("ctc__");
  };
  const auto mixes = [&](const std::string& name) {
    return is_link(name) || is_launch_metric(name) || name.starts_with("gpu__time_duration");
  };
  if (std::all_of(metrics.begin(), metrics.end(), mixes)) return {};
  const auto first = std::stable_partition(metrics.begin(), metrics.end(), std::not_fn(is_link));
  Chip::Names links(first, metrics.end());
  metrics.erase(first, metrics.end());
  return links;
}

CounterConfig::CounterConfig(std::string chip, const Chip::Names& optional, const Chip::Names& required)
    : chip_(std::move(chip)) {
  Chip::Names wanted;
  std::set<std::string> seen;
  for (const Chip::Names* list : {&optional, &required}) {
    for (const std::string& metric : *list) {
      for (std::string& name : chip_.complete(metric)) {
        if (!is_launch_metric(name) && seen.insert(name).second) wanted.push_back(std::move(name));
      }
    }
  }
  set_aside_ = set_aside_link_metrics(wanted);
  names_ = chip_.collectable(wanted);
  for (const std::string& name : names_) {
    const Chip::Properties properties = chip_.properties(name).value_or(Chip::Properties{});
    metrics_.push_back({.name = name, .unit = properties.unit});
    is_throughput_.push_back(properties.kind == Chip::Kind::kThroughput);
  }
  for (const std::string& metric : required) {
    const auto serves = [stem = metric + ".", &metric](const auto& name) {
      return name == metric || name.starts_with(stem);
    };
    const auto has_it = [&](const Chip::Names& names) { return std::any_of(names.begin(), names.end(), serves); };
    if (!is_launch_metric(metric) && !has_it(names_) && !has_it(set_aside_)) unknown_.push_back(metric);
  }
  schedule_ = chip_.schedule(names_);
}

std::vector<Metric> CounterConfig::evaluate(std::span<const uint8_t> counters, size_t range, bool complete) const {
  std::vector<Metric> wanted;
  Chip::Names names;
  for (size_t i = 0; i < metrics_.size(); ++i) {
    // A throughput is the largest of its parts. With passes missing, CUPTI gives the largest so far instead of NaN.
    if (is_throughput_[i] && !complete) continue;
    wanted.push_back(metrics_[i]);
    names.push_back(names_[i]);
  }
  const std::vector<double> values = chip_.evaluate(names, counters, range);
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (std::isfinite(values[i])) wanted[i].value = values[i];
  }
  std::erase_if(wanted, [](const Metric& metric) { return !metric.measured(); });
  return wanted;
}

}  // namespace prof
