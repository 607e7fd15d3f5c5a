#pragma once

#include "orchestrator/console.h"
#include "orchestrator/options.h"

namespace prof {

/// --dry-run: says what the options mean, without a GPU, peers or the program.
void describe_run(const Options& options, Console& console);

}  // namespace prof
