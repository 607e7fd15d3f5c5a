#include "injection/launch/unheld_launches.h"

#include <algorithm>
#include <utility>

namespace prof {
namespace {

using namespace std::chrono_literals;

constexpr Duration kFirstInterval = 5ms;
/// Well within the wait of a soft gate.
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

// With the lock held, so that no arrival of another thread overtakes these.
void UnheldLaunches::send(Duration next_interval) {
  for (auto& [kernel, waiting] : by_kernel_) {
    for (LaunchCount& count : waiting) head_.send(std::move(count));
  }
  by_kernel_.clear();
  interval_ = next_interval;
  due_ = Clock::now() + interval_;
}

}  // namespace prof
