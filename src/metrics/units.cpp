#include "metrics/units.h"

#include <fmt/format.h>

#include <array>
#include <cmath>

namespace prof {

std::string format_time(double nanoseconds) {
  const Scale scale("ns", std::abs(nanoseconds), Scaling::kAuto);
  return scale.format(std::round(nanoseconds)) + " " + scale.unit();
}

std::string format_bandwidth(double bytes_per_second) {
  if (bytes_per_second < 999e3) return fmt::format("{:.3g} KB/s", bytes_per_second / 1e3);
  if (bytes_per_second < 999e9) return fmt::format("{:.3g} GB/s", bytes_per_second / 1e9);
  return fmt::format("{:.0f} GB/s", bytes_per_second / 1e9);
}

double magnitude_of(const Metric::Value& value) {
  const auto* number = std::get_if<double>(&value);
  return number != nullptr ? std::abs(*number) : 0;
}

Scale::Scale(std::string base_unit, double magnitude, Scaling scaling) : unit_(std::move(base_unit)) {
  const bool is_time = unit_ == "ns";
  if (scaling != Scaling::kAuto ||
      !(is_time || unit_ == "hz" || unit_.starts_with("byte") || unit_ == "flop" || unit_ == "flop/s"))
    return;
  constexpr std::array kTimes{"ns", "us", "ms", "s"};
  constexpr std::array kPrefixes{"", "K", "M", "G", "T", "P"};
  size_t steps = 0;
  for (; magnitude >= 1000 * divisor_ && steps + 1 < (is_time ? kTimes.size() : kPrefixes.size()); ++steps)
    divisor_ *= 1000;
  unit_ = is_time ? kTimes.at(steps) : kPrefixes.at(steps) + unit_;
}

std::string Scale::format(const Metric::Value& value, bool decimals) const {
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  const auto* number = std::get_if<double>(&value);
  if (number == nullptr) return "n/a";
  const bool whole = !decimals && divisor_ == 1 && *number == std::floor(*number) && unit_ != "%";
  return fmt::format("{:.{}f}", *number / divisor_, whole ? 0 : 2);
}

}  // namespace prof
