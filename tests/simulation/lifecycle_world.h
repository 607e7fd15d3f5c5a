#pragma once

#include <cstdint>
#include <map>
#include <ostream>
#include <string>

namespace prof::simulation {

/// Counts how often each kind of event has happened, by its name.
using EventCounts = std::map<std::string, uint64_t>;

/// Runs one job, made from the seed, against the shipped RunLifecycle and JobLifecycle. Clock, network, disks, programs
/// and launcher are simulated. Throws std::logic_error if a promise is broken. With `trace`, it prints every event.
void run_lifecycle_seed(uint64_t seed, EventCounts& counts, std::ostream* trace);

}  // namespace prof::simulation
