#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/result.h"

namespace prof {

/// How far the launches behind one result differed. Equal launches can do unequal work, or wait for a peer.
struct Variation {
  double shortest_ns = 0;
  double longest_ns = 0;
  double spread = 0;  ///< Longest minus shortest, over the median.
  /// If the launches disagree: the measured metrics that may combine counters from several of them.
  std::vector<std::string> flagged;
};

/// Nothing unless at least two launches were timed.
std::optional<Variation> variation_of(const Result& result);

}  // namespace prof
