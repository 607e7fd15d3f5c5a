#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/result.h"

namespace prof {

inline constexpr const char* kPassesDisagree =
    "it combines passes whose launches did unequal work, or waited unequally";

/// How far the launches behind one result differed. Equal launches can do unequal work, or wait for a peer.
struct Variation {
  double shortest_ns = 0;
  double longest_ns = 0;
  double spread = 0;  ///< Longest minus shortest, over the median.
  /// If the launches disagree: the metrics that may combine counters from several of them.
  /// They have no value, except in a report of format 4 or earlier.
  std::vector<std::string> flagged;
};

/// Nothing unless at least two launches were timed.
std::optional<Variation> variation_of(const Result& result);

/// Takes away, with a reason, the values that would be wrong: those that combine passes which disagree, the rates of a
/// time-sliced kernel, and L1 throughputs that are an artefact of the launch.
void withhold_unsound(Result& result);

/// False if the passes disagree. Two counters of such a result cannot be compared, although each is right by itself.
bool has_comparable_counters(const Result& result);

}  // namespace prof
