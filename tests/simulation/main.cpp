// lockstep-simulation COUNT [FIRST]: runs that many seeds. With a COUNT of 1 it prints every message.

#include <iostream>
#include <string>

#include "model/text.h"
#include "world.h"

int main(int argc, char** argv) {
  const int count = argc > 1 ? prof::parse_int(argv[1]).value_or(0) : 0;
  const int first = argc > 2 ? prof::parse_int(argv[2]).value_or(-1) : 0;
  if (count < 1 || first < 0) {
    std::cerr << "usage: lockstep-simulation COUNT [FIRST]\n";
    return 1;
  }
  prof::simulation::Tally tally;
  for (int i = 0; i < count; ++i) {
    const uint64_t seed = static_cast<uint64_t>(first) + static_cast<uint64_t>(i);
    try {
      prof::simulation::run_seed(seed, tally, count == 1 ? &std::cout : nullptr);
    } catch (const std::exception& error) {
      std::cerr << "Seed " << seed << " failed: " << error.what() << ". Replay it with: lockstep-simulation 1 " << seed
                << '\n';
      return 1;
    }
  }
  std::cout << count << " seeds passed, with up to " << tally.most_ranks << " ranks: " << tally.releases
            << " releases, " << tally.results << " results, " << tally.deaths << " deaths, " << tally.timeouts
            << " timeouts, " << tally.handovers << " handovers, " << tally.restarts << " restarts\n";
}
