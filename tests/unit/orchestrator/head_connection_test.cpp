#include "orchestrator/job/head_connection.h"

#include <gtest/gtest.h>

#include "protocol/codec.h"

namespace prof {
namespace {

/// One `prof` above three ranks, with no relay.
class OneProfANode : public testing::Test {
 protected:
  struct Wire final : Link {
    explicit Wire(OneProfANode& owner) : test(owner) {}

    bool send(std::string_view bytes, Instant /*deadline*/) override {
      test.sent.push_back(decode<ProfToHead>(bytes).value());
      return true;
    }
    std::optional<Event> receive(Instant /*deadline*/) override { return try_receive(); }
    std::optional<Event> try_receive() override { return std::exchange(test.coming, std::nullopt); }
    int descriptor() const override { return -1; }

    OneProfANode& test;
  };

  OneProfANode() {
    hear(JobStart{.peer = 5});
    for (const uint64_t process : {1U, 2U, 3U}) head.send(FromAgent{process, Hello{}});
    sent.clear();
  }

  void arrive(uint64_t process) {
    head.send(FromAgent{process, GateArrival{process + 10, "k", {Group::Kind::kEveryone}, true}});
  }

  std::vector<JobUpdate> hear(const HeadToProf& message) {
    coming = Event{.bytes = encode<HeadToProf>(message)};
    std::vector<JobUpdate> heard;
    while (auto incoming = head.receive(Poll::kSpin)) heard.push_back(std::get<JobUpdate>(*incoming));
    return heard;
  }

  std::vector<ProfToHead> sent;
  std::optional<Event> coming;
  HeadConnection head{std::make_unique<Wire>(*this), 60};
};

TEST_F(OneProfANode, AGateTakesOneMessageEachWay) {
  for (const uint64_t process : {1U, 2U}) arrive(process);
  EXPECT_TRUE(sent.empty());
  arrive(3);
  ASSERT_EQ(sent.size(), 1);
  EXPECT_EQ(std::get<NodeArrival>(sent[0]).tickets, (std::vector<uint64_t>{11, 12, 13}));

  const auto heard = hear(NodeRelease{{.gate = 4}, {{5, 1, 11, true}, {5, 2, 12}, {5, 3, 13}}});
  ASSERT_EQ(heard.size(), 3);
  EXPECT_EQ(std::get<ToAgent>(heard[2]).process, 3);
  EXPECT_EQ(std::get<Release>(std::get<ToAgent>(heard[2]).message), (Release{.ticket = 13, .gate = 4}));
}

TEST_F(OneProfANode, AnArrivalLeavesAloneIfTheOthersDoNotCome) {
  arrive(1);
  for (const Instant end = Clock::now() + std::chrono::seconds(30); sent.empty() && Clock::now() < end;)
    head.receive(Poll::kSpin);
  ASSERT_EQ(sent.size(), 1);
  EXPECT_EQ(ticket_of(std::get<Arrival>(std::get<FromAgent>(sent[0]).message)), 11);
}

}  // namespace
}  // namespace prof
