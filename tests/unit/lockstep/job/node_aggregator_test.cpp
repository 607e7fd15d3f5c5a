#include "lockstep/job/node_aggregator.h"

#include <gtest/gtest.h>

#include "protocol/codec.h"

namespace prof {
namespace {

using namespace std::chrono_literals;

/// Four ranks on a node, each with a `prof` of its own. Ranks 1 and 2 also share communicator 9.
class AggregatorTest : public testing::Test {
 protected:
  AggregatorTest() {
    for (uint64_t rank = 1; rank <= 4; ++rank) say(rank, Hello{});
    for (const int rank : {1, 2}) say(static_cast<uint64_t>(rank), CommunicatorJoined{9, 64, 10 + rank});
    aggregator.take(now);
  }

  /// True if the bundle has to leave at once.
  bool say(uint64_t rank, AgentEvent event) {
    const ProfToHead message = FromAgent{1, std::move(event)};
    aggregator.add(rank, encode<ProfToHead>(message), &message, now);
    return aggregator.due() == now;
  }
  bool arrive(uint64_t rank, Group group = {Group::Kind::kEveryone}, const std::string& kernel = "k") {
    return say(rank, GateArrival{1, kernel, std::move(group)});
  }
  void release(std::initializer_list<uint64_t> ranks, const Release& answer = {1}) {
    aggregator.take(now);
    for (const uint64_t rank : ranks) aggregator.on_downstream(rank, ToAgent{1, answer});
  }

  NodeAggregator aggregator;
  Instant now{1h};
};

TEST_F(AggregatorTest, ANodesArrivalsLeaveTogetherAndInOrder) {
  for (const uint64_t rank : {3U, 1U, 4U}) EXPECT_FALSE(arrive(rank));
  EXPECT_TRUE(arrive(2));
  std::vector<uint64_t> links;
  for (const auto& part : aggregator.take(now).parts) links.push_back(part.link);
  EXPECT_EQ(links, (std::vector<uint64_t>{3, 1, 4, 2}));
  EXPECT_FALSE(aggregator.due());
}

TEST_F(AggregatorTest, OnlyTheGroupIsWaitedFor) {
  EXPECT_FALSE(arrive(1, {Group::Kind::kCommunicator, 9}));
  EXPECT_TRUE(arrive(2, {Group::Kind::kCommunicator, 9}));
  release({1, 2});
  EXPECT_TRUE(arrive(1, {Group::Kind::kPointToPoint, 9, {40}}));
  release({1});
  EXPECT_TRUE(arrive(3, {Group::Kind::kAlone}));
  release({3});
  EXPECT_FALSE(arrive(1, {Group::Kind::kPointToPoint, 9, {12}}));
}

TEST_F(AggregatorTest, ABarrierWaitsForThoseThatWereSentToIt) {
  release({2, 4}, {.ticket = 1, .release_id = 5, .start_barrier = 7, .exit_barrier = 8});
  for (const uint64_t barrier : {7U, 8U}) {
    EXPECT_FALSE(say(2, BarrierArrival{.ticket = 1, .barrier = barrier}));
    EXPECT_TRUE(say(4, BarrierArrival{.ticket = 1, .barrier = barrier}));
    release({2, 4});
  }
}

TEST_F(AggregatorTest, RanksAtDifferentGatesAreNotHeldFromTheHead) {
  for (const uint64_t rank : {1U, 2U, 3U}) arrive(rank);
  EXPECT_TRUE(arrive(4, {Group::Kind::kEveryone}, "other"));
}

TEST_F(AggregatorTest, ARankThatNeverComesCostsOneWaitUntilItDoes) {
  for (const uint64_t rank : {1U, 2U, 3U}) arrive(rank);
  ASSERT_EQ(aggregator.due(), now + 10ms);
  now += 10ms;
  release({1, 2, 3});
  for (const uint64_t rank : {1U, 2U, 3U}) EXPECT_EQ(arrive(rank), rank == 3);
  arrive(4);
  release({1, 2, 3, 4});
  for (const uint64_t rank : {1U, 2U, 3U}) EXPECT_FALSE(arrive(rank));
}

TEST_F(AggregatorTest, RanksThatHaveGoneOrStoppedAreNotWaitedFor) {
  say(2, AgentExit{});
  aggregator.close(3, now);
  aggregator.on_downstream(4, ToAgent{1, StopProfiling{}});
  aggregator.take(now);
  EXPECT_TRUE(arrive(1));
}

/// The head has admitted the `prof`s, as peers 11 to 14.
class MergingTest : public AggregatorTest {
 protected:
  MergingTest() {
    for (int rank = 1; rank <= 4; ++rank)
      aggregator.on_downstream(static_cast<uint64_t>(rank), JobStart{"", 10 + rank});
  }

  void launch(uint64_t rank, uint64_t ticket) {
    say(rank, GateArrival{.ticket = ticket,
                          .kernel = "k",
                          .device = "gpu" + std::to_string(rank),
                          .lead_ns = static_cast<int64_t>(100 * rank)});
  }

  std::vector<ProfToHead> sent() {
    std::vector<ProfToHead> messages;
    for (const auto& part : aggregator.take(now).parts) messages.push_back(decode<ProfToHead>(part.bytes).value());
    return messages;
  }

  NodeArrival merged() {
    const auto messages = sent();
    EXPECT_EQ(messages.size(), 1);
    return std::get<NodeArrival>(messages.at(0));
  }
};

TEST_F(MergingTest, LikeArrivalsBecomeOneWithTheLongestLead) {
  for (const uint64_t rank : {3U, 1U, 2U}) launch(rank, 5 + rank);
  const NodeArrival one = merged();
  EXPECT_EQ(std::get<GateArrival>(one.arrival), (GateArrival{.ticket = 8, .kernel = "k", .lead_ns = 300}));
  EXPECT_EQ(one.tickets, (std::vector<uint64_t>{6, 7, 8}));
  EXPECT_EQ(one.callers, (std::vector<NodeArrival::Caller>{{11, 1, "gpu1"}, {12, 1, "gpu2"}, {13, 1, "gpu3"}}));
}

TEST_F(MergingTest, TheCallersAreNamedOnlyWhenTheyChangeOrAnAgentComes) {
  const auto named = [&](std::initializer_list<uint64_t> ranks) {
    for (const uint64_t rank : ranks) launch(rank, 1);
    return merged().callers.size();
  };
  EXPECT_EQ(named({1, 2}), 2);
  EXPECT_EQ(named({2, 1}), 0);
  for (const uint64_t rank : {1U, 2U}) say(rank, BarrierArrival{.ticket = 2, .barrier = 7});
  EXPECT_EQ(merged().callers.size(), 0);
  EXPECT_EQ(named({1, 3}), 2);
  say(4, Hello{});
  sent();
  EXPECT_EQ(named({1, 3}), 2);
}

TEST_F(MergingTest, SkippedLaunchesPairUpInTheirOrder) {
  for (const uint64_t rank : {1U, 2U}) {
    for (const char* kernel : {"a", "b", "a"}) say(rank, LaunchCount{kernel});
  }
  std::string kernels;
  for (const ProfToHead& message : sent())
    kernels += std::get<LaunchCount>(std::get<NodeArrival>(message).arrival).kernel;
  EXPECT_EQ(kernels, "aba");
}

TEST_F(MergingTest, AnArrivalStaysAheadOfItsAgentsExit) {
  launch(1, 1);
  say(1, AgentExit{});
  launch(2, 1);
  const auto messages = sent();
  ASSERT_EQ(messages.size(), 3);
  ASSERT_TRUE(peek<GateArrival>(messages[0]));
  EXPECT_EQ(peek<GateArrival>(messages[0])->device, "gpu1");
  EXPECT_TRUE(peek<AgentExit>(messages[1]));
}

TEST_F(MergingTest, TheProfsHeartbeatsBecomeOne) {
  const ProfToHead beat = KeepAlive{};
  for (const uint64_t link : {2U, 4U}) aggregator.add(link, "beat", &beat, now);
  const auto messages = sent();
  ASSERT_EQ(messages.size(), 1);
  EXPECT_EQ(std::get<NodeHeartbeat>(messages[0]).peers, (std::vector{12, 14}));
}

TEST_F(MergingTest, AReleaseIsSharedOutAmongTheProfsThatAreLeft) {
  aggregator.close(2, now);
  const auto shares = aggregator.share_out({{.gate = 9}, {{11, 1, 5, true}, {12, 1, 6, true}, {13, 2, 7, false}}});
  ASSERT_EQ(shares.size(), 2);
  EXPECT_EQ(std::get<Release>(std::get<ToAgent>(shares[0].second).message),
            (Release{.ticket = 5, .gate = 9, .collect = true}));
  EXPECT_EQ(std::pair(shares[1].first, std::get<ToAgent>(shares[1].second).process),
            (std::pair<uint64_t, uint64_t>(3, 2)));
  EXPECT_EQ(std::get<Release>(std::get<ToAgent>(shares[1].second).message), (Release{.ticket = 7, .gate = 9}));
}

TEST_F(AggregatorTest, WhatItCannotReadGoesOnUnchanged) {
  aggregator.add(1, "nonsense", nullptr, now);
  EXPECT_EQ(aggregator.due(), now);
  EXPECT_EQ(aggregator.take(now).parts.at(0).bytes, "nonsense");
}

}  // namespace
}  // namespace prof
