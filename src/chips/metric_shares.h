#pragma once

#include <map>

#include "chips/chip.h"

namespace prof {

/// Collectable metrics, split so that the largest share takes few passes. Every rank gets the same answer.
/// A counter stays whole, and with its siblings, so a share may be empty.
struct MetricShares {
  MetricShares(const Chip& chip, const Chip::Names& metrics, size_t count);

  std::vector<Chip::Names> shares;
  /// A throughput is the largest of its parts. One that would take too many passes is shared out as those.
  std::map<std::string, Chip::Names> parts;
};

}  // namespace prof
