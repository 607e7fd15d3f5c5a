#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

// The values must not be empty.
namespace prof {

/// Between the two nearest values, where `share` falls on none.
inline double quantile(std::vector<double> values, double share) {
  std::sort(values.begin(), values.end());
  const double position = share * static_cast<double>(values.size() - 1);
  const double below = values.at(static_cast<size_t>(position));
  return std::lerp(below, values.at(static_cast<size_t>(std::ceil(position))), position - std::floor(position));
}

inline double median(std::vector<double> values) { return quantile(std::move(values), 0.5); }

/// Of two ranks, the better one is what the other is measured against.
inline double lower_median(std::vector<double> values) {
  const auto middle = values.begin() + static_cast<ptrdiff_t>((values.size() - 1) / 2);
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

}  // namespace prof
