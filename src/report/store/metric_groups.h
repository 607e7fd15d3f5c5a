#pragma once

#include "report/store/store.h"

namespace prof {

/// Completes the results of a run with --metric-distribution-groups. Each takes the metrics that it left to others from
/// the nearest rank that ran the same work, and becomes partial if it still lacks some. Throws ReportError.
void join_metric_groups(Store& store, const Formulas& formulas);

}  // namespace prof
