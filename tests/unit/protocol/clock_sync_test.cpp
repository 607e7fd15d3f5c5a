#include "protocol/clock_sync.h"

#include <gmock/gmock.h>

#include <random>

namespace prof {
namespace {

TEST(ClockSync, FollowsADriftingClockThroughUnevenDelays) {
  const auto remote = [](int64_t local_ns) { return 7'000'000'000 + local_ns + local_ns / 10000; };
  std::mt19937 random(1);
  std::exponential_distribution<double> queueing(1 / 100e3);
  ClockSync clock;
  int64_t now_ns = 0;
  for (; now_ns < 200'000'000'000; now_ns += 200'000'000) {
    const auto out_ns = 20'000 + static_cast<int64_t>(queueing(random));
    const auto back_ns = 20'000 + static_cast<int64_t>(queueing(random));
    clock.add(now_ns, remote(now_ns + out_ns), now_ns + out_ns + back_ns);
  }
  EXPECT_NEAR(clock.drift(), 1e-4, 1e-6);
  EXPECT_LT(std::abs(clock.to_remote(now_ns) - remote(now_ns)), 20'000);
  EXPECT_LT(std::abs(clock.to_local(clock.to_remote(now_ns)) - now_ns), 1000);
}

}  // namespace
}  // namespace prof
