#pragma once

#include "orchestrator/cli/options.h"

// The options of sampling and of the source page. They throw std::invalid_argument.
namespace prof {

void read_sampling(Arguments& arguments, Options& options);
/// Once the metrics are planned.
void warn_of_unused_sampling(Options& options);
void read_source_style(Arguments& arguments, Options& options);

}  // namespace prof
