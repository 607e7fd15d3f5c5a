#include "job.h"

namespace prof::simulation {
namespace {

using namespace std::chrono_literals;

/// Mostly small, as those reach the most states for their cost.
int pick_size(Dice& dice) {
  if (dice.one_in(1000)) return dice.one_in(2) ? 1024 : 129 + dice.below(896);
  return dice.one_in(50) ? 9 + dice.below(120) : 2 + dice.below(7);
}

void disturb(RankPlan& rank, Dice& dice) {
  auto& steps = rank.steps;
  const auto somewhere = [&] { return steps.begin() + dice.below(static_cast<int>(steps.size())); };
  switch (dice.below(11)) {
    case 0:
      rank.joins = !dice.one_in(3);
      return;
    case 1:
      rank.start = dice.up_to(100s);
      return;
    case 2:
      rank.dies_after = dice.up_to(dice.one_in(2) ? 20ms : 5s);
      rank.freezes = dice.one_in(4);
      return;
    case 3:
      somewhere()->delay = dice.up_to(dice.one_in(2) ? 4s : 100s);
      return;
    case 4:
      steps.insert(somewhere(), Step{.kernel = 100 + dice.below(2), .kind = static_cast<Step::Kind>(dice.below(5))});
      return;
    case 5: {
      const auto first = somewhere();
      std::iter_swap(first, somewhere());
      return;
    }
    case 6:
      if (steps.size() > 1) steps.erase(somewhere());
      return;
    case 7:
      steps.erase(somewhere() + 1, steps.end());
      return;
    case 8:
      somewhere()->skipped = true;
      return;
    case 9:
      somewhere()->kind = Step::Kind::kAlone;
      return;
    default:
      somewhere()->ready = false;
  }
}

}  // namespace

JobPlan plan_job(Dice& dice, std::optional<int> ranks) {
  JobPlan job;
  const int size = ranks ? *ranks : pick_size(dice);
  job.calm = dice.one_in(4);
  job.kernels = 1 + dice.below(3);
  job.passes = static_cast<uint32_t>(1 + dice.below(3));
  job.ranks_per_peer = 1 << dice.below(4);
  job.ranks_per_gpu = 1 + dice.below(2);
  job.peers_per_node = dice.one_in(2) ? 1 + dice.below(4) : 0;
  job.settings = {.lockstep = true, .lockstep_timeout_s = job.calm || dice.one_in(2) ? 60.0 : 1.0};
  if (job.calm || dice.one_in(2)) job.settings.launch_count = job.calm ? job.kernels : 1 + dice.below(4);

  std::vector<Step> round(static_cast<size_t>(job.kernels));
  for (size_t i = 0; i < round.size(); ++i) round[i] = {static_cast<int>(i), static_cast<Step::Kind>(dice.below(4))};
  const int needed = static_cast<int>(job.passes) * job.ranks_per_gpu;
  job.ranks.resize(static_cast<size_t>(size));
  const int rounds = job.calm ? needed : 1 + dice.below(2 * needed);
  for (RankPlan& rank : job.ranks) {
    rank.start = dice.up_to(10ms);
    for (int i = 0; i < rounds; ++i) rank.steps.insert(rank.steps.end(), round.begin(), round.end());
    for (Step& step : rank.steps) step.delay = dice.up_to(2ms);
  }
  for (int faults = job.calm ? 0 : 1 + dice.below(6); faults > 0; --faults) {
    disturb(job.ranks[static_cast<size_t>(dice.below(size))], dice);
  }
  return job;
}

}  // namespace prof::simulation
