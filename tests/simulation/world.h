#pragma once

#include <cstdint>
#include <optional>
#include <ostream>

namespace prof::simulation {

/// What a seed turned out to exercise.
struct Tally {
  int most_ranks = 0;
  uint64_t releases = 0;
  uint64_t results = 0;
  uint64_t deaths = 0;
  uint64_t timeouts = 0;
  uint64_t handovers = 0;
  uint64_t restarts = 0;
  uint64_t mergers = 0;  ///< Messages that held several ranks' arrivals.
};

/// Runs one job, made from the seed, against the shipped Head, NodeAggregator and PassScheduler on a simulated clock
/// and network. Throws std::logic_error if an invariant breaks. With `trace`, prints every message.
void run_seed(uint64_t seed, std::optional<int> ranks, Tally& tally, std::ostream* trace);

}  // namespace prof::simulation
