#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <vector>

#include "base/clock.h"
#include "model/settings.h"

namespace prof::simulation {

/// The standard fixes this engine's output but not its distributions', and a seed has to replay anywhere.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  int below(int bound) { return static_cast<int>(engine_() % static_cast<uint64_t>(bound)); }
  bool one_in(int odds) { return below(odds) == 0; }
  Duration up_to(Duration most) {
    return Duration(static_cast<int64_t>(engine_() % static_cast<uint64_t>(most.count())));
  }

 private:
  std::mt19937_64 engine_;
};

struct Step {
  enum class Kind { kLocal, kWorld, kHalf, kPair, kAlone };

  int kernel = 0;
  Kind kind = Kind::kLocal;
  Duration delay{};
  bool skipped = false;
  bool ready = true;
};

struct RankPlan {
  Duration start{};
  bool joins = true;
  std::vector<Step> steps;
  std::optional<Duration> dies_after;
  bool freezes = false;  ///< Instead of dying.
};

struct JobPlan {
  Settings settings;
  bool calm = false;  ///< No fault or divergence, and enough launches: every result has to complete.
  int kernels = 1;
  uint32_t passes = 1;
  int ranks_per_peer = 1;
  int ranks_per_gpu = 1;
  int peers_per_node = 0;  ///< If set, each node has a NodeAggregator.
  std::vector<RankPlan> ranks;
};

/// With no `ranks`, the dice choose.
JobPlan plan_job(Dice& dice, std::optional<int> ranks);

}  // namespace prof::simulation
