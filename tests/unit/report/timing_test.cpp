#include <gmock/gmock.h>

#include <random>
#include <utility>

#include "lockstep/gates/barriers.h"
#include "model/traffic.h"
#include "protocol/clock_sync.h"

namespace prof {
namespace {

using namespace std::chrono_literals;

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

struct LineupsTest : testing::Test {
  std::vector<Release> arrive(MemberId id, uint64_t barrier, Instant now) {
    lineups.arrive(id, 1, {.barrier = barrier, .lead_ns = int64_t{1000} * (id + 1)}, now, output);
    return releases();
  }
  std::vector<Release> releases() {
    std::vector<Release> all;
    for (auto& [id, message] : std::exchange(output, {})) all.push_back(std::get<Release>(message));
    return all;
  }

  const PendingRanks both{{0, 1}};
  Barriers lineups{2s, 60s};
  Barriers::Output output;
  Instant busy_at;
  Barriers::BusyAt busy = [this](MemberId /*id*/) { return busy_at; };
};

TEST_F(LineupsTest, AllGoAtAnInstantThatReachesTheFarthest) {
  const uint64_t barrier = lineups.begin("k", both, Instant{});
  EXPECT_THAT(arrive(1, barrier, Instant{1s}), testing::IsEmpty());
  const auto released = arrive(0, barrier, Instant{2s});
  ASSERT_EQ(released.size(), 2);
  EXPECT_THAT(released, testing::Each(testing::Field(&Release::at_ns, 2'000'002'000)));
}

TEST_F(LineupsTest, WaitForABusyRankButNotForEver) {
  arrive(0, lineups.begin("k", both, Instant{}), Instant{1s});
  EXPECT_EQ(lineups.next_deadline(busy), Instant{3s});
  busy_at = Instant{30s};
  EXPECT_EQ(lineups.next_deadline(busy), Instant{32s});
  busy_at = Instant{100s};
  EXPECT_EQ(lineups.next_deadline(busy), Instant{61s});
  lineups.leave(1, Instant{5s}, output);
  EXPECT_EQ(releases().size(), 1);
  EXPECT_EQ(lineups.next_deadline(busy), std::nullopt);
}

TEST_F(LineupsTest, ARankThatLeavesIsAnsweredThenAndNotLater) {
  const uint64_t barrier = lineups.begin("k", both, Instant{});
  arrive(0, barrier, Instant{1s});
  lineups.leave(0, Instant{1s}, output);
  EXPECT_THAT(releases(), testing::ElementsAre(Release{1}));
  EXPECT_EQ(arrive(1, barrier, Instant{2s}).size(), 1);
}

TEST_F(LineupsTest, AKernelWhoseLineupsTimeOutGetsNoMore) {
  for (int round = 0; round < 3; ++round) {
    const uint64_t barrier = lineups.begin("k", both, Instant{});
    arrive(0, barrier, Instant{1s});
    lineups.tick(Instant{3s}, busy, output);
    EXPECT_THAT(releases(), testing::ElementsAre(Release{1}));
    EXPECT_THAT(arrive(1, barrier, Instant{4s}), testing::ElementsAre(Release{1}));
  }
  EXPECT_EQ(lineups.begin("k", both, Instant{}), 0);
  EXPECT_NE(lineups.begin("other", both, Instant{}), 0);
}

TEST_F(LineupsTest, OneThatNoRankReachesIsForgotten) {
  const uint64_t unreached = lineups.begin("k", both, Instant{});
  const uint64_t recent = lineups.begin("k", both, Instant{30s});
  lineups.begin("k", both, Instant{61s});
  EXPECT_THAT(arrive(0, unreached, Instant{62s}), testing::ElementsAre(Release{1}));
  EXPECT_THAT(arrive(0, recent, Instant{62s}), testing::IsEmpty());
}

TEST(Traffic, FollowsTheFormulasOfNcclTests) {
  for (const auto& [operation, bytes, bus_bytes] : {std::tuple{"ncclAllReduce", 800, 1400},
                                                    {"ncclAllGather", 6400, 5600},
                                                    {"ncclReduceScatter", 6400, 5600},
                                                    {"ncclAlltoAll", 6400, 5600},
                                                    {"ncclBcast", 800, 800},
                                                    {"ncclReduce", 800, 800}}) {
    const Traffic traffic = traffic_of(std::vector<NcclCall>{{operation, 1, 800, {}, 8}}).value();
    EXPECT_EQ(traffic.bytes, bytes) << operation;
    EXPECT_EQ(traffic.bus_bytes, bus_bytes) << operation;
  }
}

TEST(Traffic, AddsUpAGroupAndGuessesNothing) {
  const std::vector<NcclCall> group{{"ncclSend", 1, 10, 1, 4},
                                    {"ncclSend", 1, 10, 2, 4},
                                    {"ncclRecv", 1, 15, 1, 4},
                                    {"ncclBroadcast", 1, 100, {}, 4}};
  EXPECT_EQ(traffic_of(group).value().describe(), "broadcast+sendrecv of 120 bytes in 4 calls on 4 ranks");
  EXPECT_EQ(traffic_of(std::vector<NcclCall>{{"ncclAllGather", 1, 8}}).value().bytes, std::nullopt);
  EXPECT_EQ(traffic_of(std::vector<NcclCall>{{"ncclAllReduce", 1, 8}}).value().bus_bytes, std::nullopt);
}

}  // namespace
}  // namespace prof
