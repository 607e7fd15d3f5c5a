#include "lifecycle_plan.h"

namespace prof::simulation {
namespace {

using namespace std::chrono_literals;

void add_fault(Dice& dice, ProfPlan& prof, int runs) {
  // Half of the faults come near the end of a run, where most of the protocol is.
  const Instant end = prof.start + prof.run_length * (1 + dice.below(runs));
  const Instant when = dice.one_in(2) ? end + dice.up_to(600ms) : Instant() + dice.up_to(end - Instant());
  switch (dice.below(12)) {
    case 0:
    case 1:
      prof.killed_at = when;
      break;
    case 2:
      prof.signalled_at = when;
      prof.ignores_sigterm = dice.one_in(4);
      break;
    case 3:
      prof.frozen_at = when;
      prof.frozen_for = dice.up_to(3 * LifecyclePlan::kTimeout);
      break;
    case 4:
      prof.disk_full_at = when;
      break;
    case 5:
      prof.disk_latency = dice.up_to(dice.one_in(2) ? 2s : 15s);
      break;
    case 6:
      prof.program_status = 7;
      break;
    case 7:
      prof.hangs_in_run = 1 + dice.below(runs);
      prof.agent_goes_silent = prof.hangs_in_run == 1 || dice.one_in(2);
      prof.ignores_sigterm = dice.one_in(2);
      break;
    case 8:
      prof.agent_complains = true;
      break;
    case 9:
      prof.uploads_overflow_at = when;
      break;
    case 10:
      prof.refuses_rerun = runs > 1;
      prof.run_length += dice.up_to(3 * LifecyclePlan::kTimeout);
      break;
    default:
      prof.start += dice.up_to(3 * LifecyclePlan::kTimeout);
  }
}

}  // namespace

LifecyclePlan plan_lifecycle(Dice& dice) {
  LifecyclePlan plan{dice.one_in(5), dice.one_in(2), dice.one_in(2), !dice.one_in(4), dice.one_in(3) ? 3 : 1};
  plan.profs.resize(1 + static_cast<size_t>(dice.below(5)));
  for (ProfPlan& prof : plan.profs) {
    prof = {Instant() + dice.up_to(300ms),
            100ms + dice.up_to(dice.one_in(2) ? 200ms : 1500ms),
            dice.below(5),
            dice.one_in(3) ? dice.up_to(300ms) : 0s,
            dice.up_to(150ms),
            1ms + dice.up_to(100ms)};
  }
  for (int faults = plan.calm ? 0 : 1 + dice.below(3); faults > 0; --faults) {
    const int victim = dice.one_in(3) ? 0 : dice.below(static_cast<int>(plan.profs.size()));
    add_fault(dice, plan.profs[static_cast<size_t>(victim)], plan.runs);
  }
  return plan;
}

}  // namespace prof::simulation
