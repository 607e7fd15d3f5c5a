#include "injection/launch/unheld_launches.h"

#include <algorithm>
#include <utility>

namespace prof {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFirstInterval = 5ms;
/// This is well within the time for which even a gate that is not firm waits.
constexpr Duration kLongestInterval = 1s;

}  // namespace

void UnheldLaunches::add(LaunchCount count) {
  {
    const std::lock_guard lock(mutex_);
    std::vector<LaunchCount>& waiting = by_kernel_[count.kernel];
    const auto same = std::ranges::find_if(waiting, [&](const LaunchCount& other) {
      return other.group == count.group && other.sync_only == count.sync_only;
    });
    if (same != waiting.end()) {
      ++same->launches;
    } else {
      waiting.push_back(std::move(count));
    }
  }
  send_if_due();
}

void UnheldLaunches::send_all() {
  const std::lock_guard lock(mutex_);
  send(Duration::zero());
}

void UnheldLaunches::send_if_due() {
  const std::lock_guard lock(mutex_);
  if (!by_kernel_.empty() && Clock::now() >= due_) send(std::clamp(2 * interval_, kFirstInterval, kLongestInterval));
}

// The caller holds the lock, so that no other thread's arrival overtakes these counts.
void UnheldLaunches::send(Duration next_interval) {
  for (auto& [kernel, waiting] : by_kernel_) {
    for (LaunchCount& count : waiting) rank_.send(std::move(count));
  }
  by_kernel_.clear();
  interval_ = next_interval;
  due_ = Clock::now() + interval_;
}

}  // namespace prof
