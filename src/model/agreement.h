#pragma once

#include <vector>

#include "model/result.h"

// These decide whether the passes of one result measured the same thing. Equal launches can do unequal work, or wait.

namespace prof {

/// Returns the durations of the launches that were timed, in the order of the passes.
std::vector<double> pass_durations(const Result& result);

/// Durations agree if their range is within 20% of their median, or within the 2 us by which a short kernel varies.
bool all_agree(std::vector<double> durations_ns);

/// Returns true for an L1 throughput that mostly shows the fixed cost of a launch. Every SM's L1 is busy for a few
/// cycles, even where no block runs, and a share of the *active* cycles charges those to the few SMs that run one.
bool is_launch_artefact(const Metric& metric, const Result& result);

/// Returns false if the passes' durations disagree, or if they give a share of peak that no launch could reach.
bool passes_agree(const Result& result);

}  // namespace prof
