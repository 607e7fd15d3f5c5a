#pragma once

#include <optional>
#include <vector>

#include "model/result.h"

// Whether the passes of one result measured the same thing. Equal launches can do unequal work, or wait for a peer.

namespace prof {

/// Within 20%, or within the 2 us by which a short kernel differs from launch to launch.
bool durations_agree(double one_ns, double other_ns);

/// Of the launches that were timed, in the order of the passes.
std::vector<double> pass_durations(const Result& result);

/// False if the shortest and the longest differ by more than 20% of the median, and by more than 2 us.
bool all_agree(std::vector<double> durations_ns);

/// True for the L1 throughputs that are mostly the fixed cost of a launch. Every launch keeps each SM's L1 busy for a
/// few cycles, also where it runs no block. A share of the *active* cycles divides those by the few SMs that do run
/// one.
bool is_launch_artefact(const Metric& metric, const Result& result);

/// A share of peak that no launch can reach. It shows that the counter and its peak come from unlike passes.
bool exceeds_peak(const Metric& metric);

/// By their durations, and by the shares of peak that they give.
bool passes_agree(const Result& result);

}  // namespace prof
