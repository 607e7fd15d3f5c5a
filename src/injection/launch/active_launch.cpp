#include "injection/launch/active_launch.h"

#include <utility>

namespace prof {

void ActiveLaunch::start_with_peers(ArrivalTimer& timer, ArrivalRecord record, const Release& gate) {
  record.had_start_barrier = measurement_ && measurement_->starts_together();
  timer.start(record, gate);
  if (gate.release_id != 0) gate_.emplace(Gate{timer, std::move(record), gate});
}

void ActiveLaunch::admit(bool may_call_cuda) {
  if (measurement_ && !has(Measurement::Kind::kTimingOnly)) return;
  may_call_cuda ? context_.admit() : context_.admit_without_calls();
  is_admitted_ = true;
}

void ActiveLaunch::depart() {
  if (std::exchange(is_admitted_, false)) context_.depart();
}

void ActiveLaunch::finish(bool succeeded) {
  depart();
  if (on_success_ && succeeded) on_success_();
  if (measurement_) {
    std::exchange(measurement_, nullptr)->finish(succeeded);
  } else if (slot_) {
    context_.lock()->launch_returned(succeeded);
  }
  slot_.reset();  // The counters can change hands while this rank waits at the exit barrier.
  if (gate_) gate_->timer.finish(std::move(gate_->record), gate_->release);
  if (charge_) charge_->first->spend(Clock::now() - charge_->second);
}

}  // namespace prof
