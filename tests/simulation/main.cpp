// lockstep-simulation COUNT [FIRST [RANKS]] runs that many seeds of the gates.
// lockstep-simulation lifecycle COUNT [FIRST] does so for the life cycle of a job's profs, from joining to exit.
// lockstep-simulation captures COUNT [FIRST] does so for the captures of a job on standby.
// With a COUNT of 1 it prints every event.

#include <iostream>
#include <string>

#include "base/text.h"
#include "capture_world.h"
#include "lifecycle_world.h"
#include "world.h"

namespace {

int simulate_jobs(const std::string& kind, int count, int first) {
  const auto run_seed = kind == "lifecycle" ? prof::simulation::run_lifecycle_seed : prof::simulation::run_capture_seed;
  prof::simulation::EventCounts counts;
  for (int i = 0; i < count; ++i) {
    const uint64_t seed = static_cast<uint64_t>(first) + static_cast<uint64_t>(i);
    try {
      run_seed(seed, counts, count == 1 ? &std::cout : nullptr);
    } catch (const std::exception& error) {
      std::cerr << "Seed " << seed << " failed: " << error.what() << ". Replay it with: lockstep-simulation " << kind
                << " 1 " << seed << '\n';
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
  const std::string kind = argc > 1 ? argv[1] : "";
  const bool has_kind = kind == "lifecycle" || kind == "captures";
  if (has_kind) {
    --argc;
    ++argv;
  }
  const int count = argc > 1 ? prof::parse_int(argv[1]).value_or(0) : 0;
  const int first = argc > 2 ? prof::parse_int(argv[2]).value_or(-1) : 0;
  const auto ranks = argc > 3 ? std::optional(prof::parse_int(argv[3]).value_or(0)) : std::nullopt;
  if (count < 1 || first < 0 || ranks.value_or(2) < 2) {
    std::cerr << "usage: lockstep-simulation COUNT [FIRST [RANKS]] | lifecycle|captures COUNT [FIRST]\n";
    return 1;
  }
  if (has_kind) return simulate_jobs(kind, count, first);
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
