#pragma once

#include "lifecycle_world.h"

namespace prof::simulation {

/// Runs one job on standby, made from the seed, against the shipped JobLifecycle. Its ranks, their NCCL calls and the
/// commands that capture it are simulated. Throws std::logic_error if a promise is broken. With `trace`, it prints
/// every event.
void run_capture_seed(uint64_t seed, EventCounts& counts, std::ostream* trace);

}  // namespace prof::simulation
