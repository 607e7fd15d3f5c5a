#pragma once

#include "orchestrator/cli/options.h"
#include "orchestrator/console/console.h"

namespace prof {

/// --dry-run: says what the options mean, without a GPU, peers or the program.
void describe_run(const Options& options, Console& console);

}  // namespace prof
