#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/result.h"

namespace prof {

inline constexpr const char* kPassesDisagree =
    "it combines passes whose launches did unequal work, or waited unequally";

/// How much the durations of one result's launches differed. Equal launches can do unequal work, or wait for a peer.
struct Variation {
  double shortest_ns = 0;
  double longest_ns = 0;
  double spread = 0;  ///< This is the longest minus the shortest, divided by the median.
  /// If the launches disagree, these metrics may combine counters from several of them.
  /// They have no value, except in a report of format 4 or earlier.
  std::vector<std::string> flagged;
};

/// Returns nothing unless at least two launches were timed.
std::optional<Variation> variation_of(const Result& result);

/// Replaces the values that would be wrong with a reason: those that combine passes which disagree, the rates of a
/// time-sliced kernel, and L1 throughputs that mostly show the fixed cost of a launch.
void withhold_unsound(Result& result);

/// Returns true if the rates were withheld because the duration includes another process's turns on the GPU.
bool was_time_sliced(const Result& result);

/// Returns false if the passes disagree. Each counter is then right by itself, but no two can be compared.
bool has_comparable_counters(const Result& result);

}  // namespace prof
