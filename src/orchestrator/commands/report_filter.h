#pragma once

#include "model/filter_stats.h"
#include "orchestrator/cli/options.h"

namespace prof {

/// A copy with the results that pass the filters. `filter_stats` gets those that do not.
Store select_results(Store& store, const Settings& settings, FilterStats& filter_stats);

/// A copy with only the sections and metrics that were asked for.
/// Throws std::invalid_argument for one that the report lacks.
Store select_metrics(Store& store, const Collection& collection);

}  // namespace prof
