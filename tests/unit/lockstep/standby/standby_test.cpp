#include <gtest/gtest.h>

#include "lockstep/standby/hang_verdict.h"
#include "lockstep/standby/start_finder.h"

namespace prof {
namespace {

using namespace std::chrono_literals;
using Hold = StartReport::Hold;

CallCount collectives(uint64_t communicator, int comm_rank, uint64_t calls) {
  return {
      .communicator = communicator, .comm_rank = comm_rank, .calls = calls, .operation = "ncclAllReduce", .bytes = 8};
}

CallCount sends(int comm_rank, int peer, uint64_t calls) {
  return {.communicator = 1, .comm_rank = comm_rank, .kind = CallCount::Kind::kSend, .peer = peer, .calls = calls};
}

constexpr AgentAddress kFirstAgent{0, 1};
constexpr AgentAddress kSecondAgent{0, 2};

StartFinder finder_of_two(bool is_marked = false) {
  return {{kFirstAgent, kSecondAgent}, {.longest_hold = 10s, .idle_after = 1s, .is_marked = is_marked}};
}

TEST(StartFinder, ARankHasToReceiveWhatWasSentEvenIfItHasNeverReceived) {
  StartFinder finder = finder_of_two();
  finder.add(kFirstAgent, {Hold::kNcclCall, {.calls = {collectives(1, 0, 4), sends(0, 1, 1)}}}, {});
  finder.add(kSecondAgent, {Hold::kNcclCall, {.calls = {collectives(1, 1, 4)}}}, {});
  EXPECT_FALSE(finder.review({}));
  const auto orders = finder.take_orders();
  ASSERT_EQ(orders.size(), 1U);
  EXPECT_EQ(orders[0].first, kSecondAgent);
  const CallCount& target = orders[0].second.targets.at(0);
  EXPECT_EQ(std::tuple(target.kind, target.peer, target.calls), std::tuple(CallCount::Kind::kReceive, 0, 1U));
  EXPECT_EQ(finder.review(Instant() + 10s).value().missing, std::vector{kSecondAgent});
}

TEST(StartFinder, TheAnchorIsTheKernelWhoseCountsAgreeBest) {
  StartFinder finder = finder_of_two();
  finder.add(kFirstAgent, {Hold::kKernel, {}, {7, 30}, {{7, 30}, {8, 10}}}, {});
  finder.add(kSecondAgent, {Hold::kKernel, {}, {8, 9}, {{7, 20}, {8, 9}}}, {});
  EXPECT_FALSE(finder.review({}));
  const auto orders = finder.take_orders();
  ASSERT_EQ(orders.size(), 2U);
  EXPECT_EQ(orders[1].second.anchor, (KernelCount{8, 10}));
  for (const AgentAddress agent : {kFirstAgent, kSecondAgent}) finder.add(agent, {Hold::kKernel, {}, {8, 10}}, {});
  EXPECT_TRUE(finder.review({}).value().missing.empty());
}

TEST(StartFinder, AnIdleRankIsNotWaitedFor) {
  StartFinder finder = finder_of_two(true);
  finder.add(kFirstAgent, {Hold::kProfilerStart, {.calls = {collectives(1, 0, 4)}}}, {});
  finder.add(kSecondAgent, {Hold::kNone, {.quiet_s = 0.5, .calls = {collectives(1, 1, 4)}}}, {});
  EXPECT_FALSE(finder.review({}));
  EXPECT_TRUE(finder.review(Instant() + 500ms).value().missing.empty());
}

TEST(StartFinder, RanksAreStaggeredIfOnlySomeAreAtTheProgramsMark) {
  for (const Hold second : {Hold::kProfilerStart, Hold::kNcclCall}) {
    StartFinder finder = finder_of_two(true);
    finder.add(kFirstAgent, {Hold::kProfilerStart, {.calls = {collectives(1, 0, 4)}}}, {});
    finder.add(kSecondAgent, {second, {.calls = {collectives(1, 1, 4)}}}, {});
    EXPECT_EQ(finder.review({}).value().is_staggered, second == Hold::kNcclCall);
  }
}

RankStatus rank_at(int rank, double quiet_s, std::vector<CallCount> calls) {
  return {.process = {rank}, .position = RankPosition{.quiet_s = quiet_s, .step_s = 2, .calls = std::move(calls)}};
}

std::string verdict_on(const std::vector<RankStatus>& ranks) { return describe_hang(ranks).front(); }

TEST(HangVerdict, AWaitWithinTwoStepsIsNoHang) {
  EXPECT_EQ(verdict_on({rank_at(0, 3, {collectives(1, 0, 5)}), rank_at(1, 3, {collectives(1, 1, 4)})}),
            "Verdict: the job is running, and no rank is stuck in an NCCL call.");
  EXPECT_EQ(verdict_on({rank_at(0, 5, {collectives(1, 0, 5)}), rank_at(1, 0, {collectives(1, 1, 4)})}),
            "Verdict: rank 1 has not entered collective 5 of communicator 0000000000000001 (allreduce of 8 bytes), for "
            "which rank 0 has waited 5 s.");
}

TEST(HangVerdict, CallsInDifferentOrdersBlameNobody) {
  EXPECT_TRUE(verdict_on({rank_at(0, 9, {collectives(1, 0, 5), collectives(2, 0, 4)}),
                          rank_at(1, 9, {collectives(1, 1, 4), collectives(2, 1, 5)})})
                  .starts_with("Verdict: the ranks wait for each other in different calls"));
}

TEST(HangVerdict, DifferentCallsAtOnePlaceComeBeforeALateRank) {
  CallCount other = collectives(1, 1, 5);
  other.operation = "ncclAllGather";
  other.ranks = 3;
  EXPECT_EQ(
      verdict_on(
          {rank_at(0, 9, {collectives(1, 0, 5)}), rank_at(1, 9, {other}), rank_at(2, 9, {collectives(1, 2, 4)})}),
      "Verdict: the ranks disagree on collective 5 of communicator 0000000000000001: allgather of 24 bytes on rank "
      "1, but allreduce of 8 bytes on rank 0.");
}

TEST(HangVerdict, EqualCountsBlameNobodyButARankThatHasEnded) {
  std::vector ranks{rank_at(0, 9, {collectives(1, 0, 5)}), rank_at(1, 20, {collectives(1, 1, 5)})};
  EXPECT_TRUE(verdict_on(ranks).starts_with("Verdict: nothing has been launched for 9 s"));
  ranks.push_back({.process = {2}, .has_ended = true});
  EXPECT_EQ(verdict_on(ranks), "Verdict: rank 2 has ended, and the others stand still.");
}

}  // namespace
}  // namespace prof
