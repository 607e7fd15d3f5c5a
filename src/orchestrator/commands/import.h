#pragma once

#include "orchestrator/cli/options.h"
#include "orchestrator/console/console.h"

namespace prof {

/// --import: prints the reports as one, and with -o writes them as one.
/// Returns false if an export could not be written.
bool import_reports(const Options& options, Console& console);

}  // namespace prof
