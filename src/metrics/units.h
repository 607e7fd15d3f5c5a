#pragma once

#include <string>

#include "model/result.h"

namespace prof {

enum class Scaling { kBase, kAuto };

struct Reading {
  std::string value;
  std::string unit;
};

/// A metric as text: whole numbers as such, others to two places, and "n/a" for no value.
/// kAuto scales times, frequencies and bytes in steps of 1000.
Reading read_metric(const Metric& metric, Scaling scaling);

}  // namespace prof
