#pragma once

#include <string>

#include "model/result.h"

namespace prof {

enum class Scaling { kAuto, kBase };

/// Returns the absolute value of a number, and 0 for a text or no value.
double magnitude_of(const Metric::Value& value);

/// A unit to show values in.
class Scale {
 public:
  /// kAuto scales times, frequencies and bytes in steps of 1000, to suit a value of that magnitude.
  Scale(std::string base_unit, double magnitude, Scaling scaling);
  /// Chooses the unit that suits this metric's value.
  Scale(const Metric& metric, Scaling scaling) : Scale(metric.unit, magnitude_of(metric.value), scaling) {}

  const std::string& unit() const { return unit_; }
  /// Formats a number to two places, or a whole one with none unless `decimals` is set. No value gives "n/a".
  std::string format(const Metric::Value& value, bool decimals = false) const;

 private:
  std::string unit_;
  double divisor_ = 1;
};

/// Returns text such as "5.02 ms".
std::string format_time(double nanoseconds);

/// Returns text such as "95.3 GB/s". It keeps to GB/s, as nccl-tests does, unless that would take an exponent.
std::string format_bandwidth(double bytes_per_second);

}  // namespace prof
