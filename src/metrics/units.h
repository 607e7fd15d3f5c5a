#pragma once

#include <string>

#include "model/result.h"

namespace prof {

enum class Scaling { kAuto, kBase };

/// A unit to show values in.
class Scale {
 public:
  /// kAuto scales times, frequencies and bytes in steps of 1000, to suit a value of that magnitude.
  Scale(std::string base_unit, double magnitude, Scaling scaling);
  /// To suit one metric.
  Scale(const Metric& metric, Scaling scaling);

  const std::string& unit() const { return unit_; }
  /// Whole numbers as such unless `decimals`, others to two places, and "n/a" for no value.
  std::string format(const Metric::Value& value, bool decimals = false) const;

 private:
  std::string unit_;
  double divisor_ = 1;
};

/// As "5.02 ms".
std::string format_time(double nanoseconds);

/// The size of a number, and 0 for anything else.
double magnitude_of(const Metric::Value& value);

}  // namespace prof
