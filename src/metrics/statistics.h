#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

// Each of these functions needs at least one value.
namespace prof {

/// Interpolates between the two nearest values if `share` falls on neither.
inline double quantile(std::vector<double> values, double share) {
  std::sort(values.begin(), values.end());
  const double position = share * static_cast<double>(values.size() - 1);
  const double below = values.at(static_cast<size_t>(position));
  return std::lerp(below, values.at(static_cast<size_t>(std::ceil(position))), position - std::floor(position));
}

inline double median(std::vector<double> values) { return quantile(std::move(values), 0.5); }

/// Takes the lower of two middle values, so that of two ranks the slower is compared with the faster.
inline double lower_median(std::vector<double> values) {
  const auto middle = values.begin() + static_cast<ptrdiff_t>((values.size() - 1) / 2);
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

/// Returns how far chance could have moved the values' median, at about three standard errors. It goes by their order
/// alone, so outliers do not widen it. For nine values or fewer it reaches the furthest of them.
inline double noise_of_median(const std::vector<double>& values) {
  const double reach = std::min(1.5 / std::sqrt(static_cast<double>(values.size())), 0.5);
  const double middle = median(values);
  return std::max(quantile(values, 0.5 + reach) - middle, middle - quantile(values, 0.5 - reach));
}

}  // namespace prof
