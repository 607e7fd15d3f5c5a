#pragma once

#include "orchestrator/cli/options.h"
#include "orchestrator/console/console.h"

namespace prof {

/// The --list options.
void print_lists(const Options& options, Console& console);
/// --query-metrics.
void query_metrics(const Options& options, Console& console);

}  // namespace prof
