#pragma once

#include <map>

#include "chips/chip.h"

namespace prof {

/// Splits collectable metrics into --metric-distribution-groups, so that the largest group takes few passes. Every rank
/// gets the same answer. Metrics with the same base name stay together, so a group may be empty.
struct MetricShares {
  MetricShares(const Chip& chip, const Chip::Names& metrics, size_t count);

  std::vector<Chip::Names> shares;
  /// A throughput is the largest of its parts. One that would take too many passes is split into those, as listed here.
  std::map<std::string, Chip::Names> parts;
};

}  // namespace prof
