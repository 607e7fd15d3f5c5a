#include "metrics/units.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

namespace prof {

Reading read_metric(const Metric& metric, Scaling scaling) {
  if (const auto* text = std::get_if<std::string>(&metric.value)) return {*text, metric.unit};
  if (!metric.measured()) return {"n/a", metric.unit};

  double value = std::get<double>(metric.value);
  size_t steps = 0;
  std::string unit = metric.unit;
  const bool is_time = unit == "ns";
  if (scaling == Scaling::kAuto && (is_time || unit == "hz" || unit.starts_with("byte"))) {
    constexpr std::array kTimes{"ns", "us", "ms", "s"};
    constexpr std::array kPrefixes{"", "K", "M", "G", "T"};
    for (; std::abs(value) >= 1000 && steps + 1 < (is_time ? kTimes.size() : kPrefixes.size()); ++steps) value /= 1000;
    unit = is_time ? kTimes.at(steps) : kPrefixes.at(steps) + unit;
  }
  const bool whole = steps == 0 && value == std::floor(value) && unit != "%";
  return {fmt::format("{:.{}f}", value, whole ? 0 : 2), unit};
}

}  // namespace prof
