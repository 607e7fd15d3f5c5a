#pragma once

#include "orchestrator/cli/options.h"
#include "orchestrator/console/console.h"

namespace prof {

/// --import: prints the reports as one, and with -o writes them as one.
void import_reports(const Options& options, Console& console);

}  // namespace prof
