#include "metrics/variation.h"

#include <algorithm>

#include "model/agreement.h"
#include "model/sampler_metrics.h"

namespace prof {
namespace {

constexpr const char* kTimeSliced =
    "the GPU ran another process for part of the duration, and the counters stood still meanwhile";
constexpr const char* kLaunchArtefact =
    "with so few blocks, it would mostly show what any launch costs the L1 of the SMs that run none";

/// A counter's sum, average, minimum or maximum comes from one pass, as CounterConfig schedules counters first.
/// Rates, ratios and throughputs are computed from several counters, which may come from different passes.
bool may_combine_passes(const std::string& name) {
  const size_t dot = name.find('.');
  if (dot == std::string::npos) return name.starts_with("derived__");
  const std::string suffix = name.substr(dot);
  return suffix != ".sum" && suffix != ".avg" && suffix != ".min" && suffix != ".max";
}

bool has_withheld_mixture(const Result& result) {
  return std::ranges::any_of(result.metrics, [](const Metric& metric) { return metric.reason == kPassesDisagree; });
}

}  // namespace

std::optional<Variation> variation_of(const Result& result) {
  std::vector<double> durations = pass_durations(result);
  if (durations.size() < 2) return std::nullopt;
  std::sort(durations.begin(), durations.end());
  Variation variation{durations.front(), durations.back()};
  variation.spread = (variation.longest_ns - variation.shortest_ns) / durations[durations.size() / 2];
  const bool agree = all_agree(durations);
  for (const Metric& metric : result.metrics) {
    if (metric.measured() ? !agree && may_combine_passes(metric.name) : metric.reason == kPassesDisagree)
      variation.flagged.push_back(metric.name);
  }
  return variation;
}

void withhold_unsound(Result& result) {
  const bool agree = passes_agree(result) && !has_withheld_mixture(result);
  std::vector<std::pair<Metric*, const char*>> unsound;
  for (Metric& metric : result.metrics) {
    if (!metric.measured() || is_sampler_metric(metric.name)) continue;
    if (result.time_sliced && metric.name.ends_with("per_second")) {
      unsound.emplace_back(&metric, kTimeSliced);
    } else if (is_launch_artefact(metric, result)) {
      unsound.emplace_back(&metric, kLaunchArtefact);
    } else if (!agree && may_combine_passes(metric.name)) {
      unsound.emplace_back(&metric, kPassesDisagree);
    }
  }
  for (const auto& [metric, reason] : unsound) *metric = {metric->name, metric->unit, {}, reason, metric->rank};
}

bool was_time_sliced(const Result& result) {
  return std::ranges::any_of(result.metrics, [](const Metric& metric) { return metric.reason == kTimeSliced; });
}

bool has_comparable_counters(const Result& result) {
  return all_agree(pass_durations(result)) && !has_withheld_mixture(result);
}

}  // namespace prof
