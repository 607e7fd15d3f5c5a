#pragma once

#include <thread>

#include "base/clock.h"

namespace prof {

/// For how long after a gate's message a process looks for the next without sleeping. Being woken takes some 50 us.
inline constexpr Duration kSpinWindow = std::chrono::microseconds(200);

/// False if the condition has not come true in time. Spins at first, since a late answer lengthens a user range.
template <class Condition>
bool poll_until(Condition condition, Duration patience) {
  using namespace std::chrono_literals;
  const Instant start = Clock::now();
  while (!condition()) {
    const Duration waited = Clock::now() - start;
    if (waited >= patience) return false;
    if (waited < 2ms) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(std::min<Duration>(waited / 100, 1ms));
    }
  }
  return true;
}

}  // namespace prof
