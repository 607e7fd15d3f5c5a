#include "metrics/variation.h"

#include <algorithm>

namespace prof {
namespace {

constexpr double kTolerance = 0.2;
/// Short kernels differ by this much from launch to launch while doing the same work.
constexpr double kJitterNs = 2000;

/// Counters are scheduled first, so that each roll-up fits one pass where it can. Rates, ratios and throughputs are
/// computed from several counters.
bool may_combine_passes(const std::string& name) {
  const size_t dot = name.find('.');
  if (dot == std::string::npos) return name.starts_with("derived__");
  const std::string suffix = name.substr(dot);
  return suffix != ".sum" && suffix != ".avg" && suffix != ".min" && suffix != ".max";
}

}  // namespace

std::optional<Variation> variation_of(const Result& result) {
  std::vector<double> durations;
  for (const Sample& sample : result.samples) {
    if (sample.duration_ns > 0) durations.push_back(sample.duration_ns.value_or(0));
  }
  if (durations.size() < 2) return std::nullopt;
  std::sort(durations.begin(), durations.end());
  Variation variation{durations.front(), durations.back()};
  const double range = variation.longest_ns - variation.shortest_ns;
  variation.spread = range / durations[durations.size() / 2];
  if (variation.spread <= kTolerance || range <= kJitterNs) return variation;
  for (const Metric& metric : result.metrics) {
    if (metric.measured() && may_combine_passes(metric.name)) variation.flagged.push_back(metric.name);
  }
  return variation;
}

}  // namespace prof
