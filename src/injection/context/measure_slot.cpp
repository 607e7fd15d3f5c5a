#include "injection/context/measure_slot.h"

#include <utility>

#include "base/poll.h"
#include "injection/support/api_pause.h"

namespace prof {

MeasureSlot::Hold MeasureSlot::acquire() {
  const auto take = [&] { return !held_.exchange(true); };
  for (uint64_t holders = holders_; !poll_until(take, kOtherThreadTimeout);) {
    ApiPause::await();  // A kernel replay rightly holds the slot for longer.
    if (take()) break;
    // While the slot keeps changing hands, nobody is stuck.
    if (std::exchange(holders, holders_.load()) == holders_) return nullptr;
  }
  ++holders_;
  return Hold(this);
}

}  // namespace prof
