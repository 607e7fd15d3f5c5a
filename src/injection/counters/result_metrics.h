#pragma once

#include "injection/seam/counter_backend.h"
#include "injection/seam/rank.h"

namespace prof {

/// Gives a new result a row with no value for each metric that the user asked for, and reports the names in --metrics
/// that do not exist. `plan` is null if the counters were refused.
void add_empty_metrics(Result& result, const CounterPlan* plan, Rank& rank);

}  // namespace prof
