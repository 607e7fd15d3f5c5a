#pragma once

#include "orchestrator/cli/options.h"
#include "orchestrator/console/console.h"

namespace prof {

/// --doctor: checks the driver, CUPTI, the counters and, where there are peers, the rendezvous. A line each.
/// Returns false if a check failed.
bool run_doctor(const Options& options, Console& console);

}  // namespace prof
