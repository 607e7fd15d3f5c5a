#pragma once

#include "report/store/store.h"

namespace prof {

/// --metric-distribution-groups: gives each result the metrics that it left to others, from the nearest rank that ran
/// the same work. A result that still lacks some becomes partial. Throws ReportError.
void join_metric_groups(Store& store, const Formulas& formulas);

}  // namespace prof
