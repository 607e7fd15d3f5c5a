#pragma once

#include "orchestrator/cli/options.h"

// These throw std::invalid_argument.
namespace prof {

/// The filters that apply to a report as well as to a run.
void read_filters(Arguments& arguments, Options& options);
/// Those that only a run has. After `read_filters`.
void read_run_filters(Arguments& arguments, Options& options);

}  // namespace prof
