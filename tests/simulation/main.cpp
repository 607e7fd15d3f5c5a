// lockstep-simulation COUNT [FIRST [RANKS]] runs that many seeds of the gates.
// lockstep-simulation lifecycle COUNT [FIRST] does so for the life cycle of a job's profs, from joining to exit.
// With a COUNT of 1 it prints every event.

#include <iostream>
#include <string>

#include "base/text.h"
#include "lifecycle_world.h"
#include "world.h"

namespace {

int simulate_lifecycles(int count, int first) {
  prof::simulation::EventCounts counts;
  for (int i = 0; i < count; ++i) {
    const uint64_t seed = static_cast<uint64_t>(first) + static_cast<uint64_t>(i);
    try {
      prof::simulation::run_lifecycle_seed(seed, counts, count == 1 ? &std::cout : nullptr);
    } catch (const std::exception& error) {
      std::cerr << "Seed " << seed << " failed: " << error.what()
                << ". Replay it with: lockstep-simulation lifecycle 1 " << seed << '\n';
      return 1;
    }
  }
  std::cout << count << " seeds passed";
  for (const auto& [event, times] : counts) std::cout << ", " << times << ' ' << event;
  std::cout << '\n';
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const bool is_lifecycle = argc > 1 && argv[1] == std::string("lifecycle");
  if (is_lifecycle) {
    --argc;
    ++argv;
  }
  const int count = argc > 1 ? prof::parse_int(argv[1]).value_or(0) : 0;
  const int first = argc > 2 ? prof::parse_int(argv[2]).value_or(-1) : 0;
  const auto ranks = argc > 3 ? std::optional(prof::parse_int(argv[3]).value_or(0)) : std::nullopt;
  if (count < 1 || first < 0 || ranks.value_or(2) < 2) {
    std::cerr << "usage: lockstep-simulation COUNT [FIRST [RANKS]] | lifecycle COUNT [FIRST]\n";
    return 1;
  }
  if (is_lifecycle) return simulate_lifecycles(count, first);
  prof::simulation::Tally tally;
  for (int i = 0; i < count; ++i) {
    const uint64_t seed = static_cast<uint64_t>(first) + static_cast<uint64_t>(i);
    try {
      prof::simulation::run_seed(seed, ranks, tally, count == 1 ? &std::cout : nullptr);
    } catch (const std::exception& error) {
      std::cerr << "Seed " << seed << " failed: " << error.what() << ". Replay it with: lockstep-simulation 1 " << seed
                << (ranks ? " " + std::to_string(*ranks) : "") << '\n';
      return 1;
    }
  }
  std::cout << count << " seeds passed, with up to " << tally.most_ranks << " ranks: " << tally.releases
            << " releases, " << tally.results << " results, " << tally.deaths << " deaths, " << tally.timeouts
            << " timeouts, " << tally.handovers << " handovers, " << tally.restarts << " restarts, " << tally.mergers
            << " mergers\n";
}
