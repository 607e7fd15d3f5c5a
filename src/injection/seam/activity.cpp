#include "injection/seam/activity.h"

namespace prof {

void Activity::kernel_began(uint32_t context, Watch watch, const std::string& kernel) {
  const std::lock_guard lock(mutex_);
  running_[{context, watch}] = {kernel, Clock::now()};
}

void Activity::kernel_ended(uint32_t context, Watch watch) {
  const std::lock_guard lock(mutex_);
  running_.erase({context, watch});
}

Heartbeat Activity::heartbeat() {
  const std::lock_guard lock(mutex_);
  Heartbeat beat{.busy = busy_threads_ > 0};
  for (const auto& [key, running] : running_) {
    auto& longest = key.second == Watch::kMeasured ? beat.measured : beat.communicating;
    const double seconds = to_seconds(Clock::now() - running.since);
    if (!longest || seconds > longest->seconds) longest = {running.kernel, seconds};
  }
  return beat;
}

}  // namespace prof
