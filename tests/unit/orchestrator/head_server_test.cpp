// A head with hand-made peers, which can say what no real prof would.

#include "orchestrator/job/head_server.h"

#include <gmock/gmock.h>
#include <sys/wait.h>

#include <future>
#include <random>

#include "communicator/local_socket.h"
#include "communicator/network/tcp.h"
#include "communicator/shmem.h"
#include "orchestrator/job/head_connection.h"
#include "protocol/codec.h"

namespace prof {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

class HeadUnderAttack : public testing::Test {
 protected:
  HeadUnderAttack() { start_head({}); }

  void start_head(const Settings& settings) {
    Rendezvous rendezvous;
    for (address.port = 10000 + getpid() % 9000; !(rendezvous.hub = listen_tcp(address, keys)); ++address.port) {
    }
    head.emplace(settings, std::move(rendezvous), std::nullopt, [] { return std::async([] { return true; }).share(); });
    head->send(PeerHello{.host = "head", .rank = 0, .peers = 2, .settings = settings});
  }

  /// Keeps the head running until the condition holds.
  void serve_until(const std::function<bool()>& condition) {
    for (const Instant deadline = Clock::now() + 30s; !condition();) {
      ASSERT_LT(Clock::now(), deadline);
      while (auto incoming = head->receive(Poll::kThorough)) heard.push_back(std::move(*incoming));
      wait_readable(head->descriptor(), std::min(head->next_deadline(), Clock::now() + 5ms));
    }
  }

  TcpAttempt connect(const JobKeys& with) {
    auto attempt = std::async(std::launch::async, [&] { return connect_tcp(address, with, Clock::now() + 20s); });
    serve_until([&] { return attempt.wait_for(0s) == std::future_status::ready; });
    return attempt.get();
  }

  template <class Wanted>
  Wanted await() {
    const auto is_wanted = [](const HeadLink::Incoming& incoming) { return peek<Wanted>(incoming) != nullptr; };
    serve_until([&] { return std::any_of(heard.begin(), heard.end(), is_wanted); });
    const auto found = std::find_if(heard.begin(), heard.end(), is_wanted);
    return found != heard.end() ? *peek<Wanted>(*found) : Wanted();
  }

  const JobKeys keys = derive_keys("secret", "job");
  TcpAddress address{"127.0.0.1"};
  std::optional<HeadServer> head;
  std::vector<HeadLink::Incoming> heard;
};

TEST_F(HeadUnderAttack, AdmitsNeitherAnotherSecretNorAnotherJob) {
  EXPECT_TRUE(connect(derive_keys("guess", "job")).rejected);
  EXPECT_TRUE(connect(derive_keys("secret", "other job")).rejected);
  EXPECT_TRUE(connect(keys).link);
}

TEST_F(HeadUnderAttack, TheHeadsPublicKeyIsNotEnough) {
  JobKeys stolen = derive_keys("guess", "job");
  stolen.head_public = keys.head_public;
  EXPECT_TRUE(connect(stolen).rejected);
}

TEST_F(HeadUnderAttack, RefusesAnotherRelease) {
  const auto link = connect(keys).link;
  std::string hello = encode<ProfToHead>(PeerHello{"peer", 1, 2});
  ++hello[0];
  link->send(hello, Clock::now());
  EXPECT_THAT(await<JoinRejected>().reason, HasSubstr("another release"));
}

TEST_F(HeadUnderAttack, DropsAFloodOfNonsenseAndGoesOn) {
  const auto link = connect(keys).link;
  link->send(encode<ProfToHead>(PeerHello{"peer", 1, 2}), Clock::now());
  await<JobStart>();
  [[maybe_unused]] const auto flood = std::async(std::launch::async, [&] {
    std::mt19937 random(1);
    for (int i = 0; i < 20000; ++i) {
      const uint64_t process = random() % 3;
      const std::array misplaced{encode<HeadToProf>(ToAgent{process, Release{}}),
                                 encode<HeadToProf>(JobStart{}),
                                 encode<HeadToProf>(JobDoneAck{}),
                                 encode<ProfToHead>(PeerHello{}),
                                 encode<ProfToHead>(FromAgent{process, EndJob{}}),
                                 encode<ProfToHead>(FromAgent{process, GateArrival{}}),
                                 encode<Upload>(PeerDone{})};
      std::string bytes = misplaced.at(random() % misplaced.size());
      if (i % 2 == 0) bytes.resize(random() % bytes.size(), '\x91');
      link->send(bytes, Clock::now() + 20s);
    }
    UploadQueue uploads;
    uploads.add(encode<Upload>(Result{.note = "still heard"}));
    link->send(encode<ProfToHead>(uploads.take()), Clock::now() + 20s);
  });
  EXPECT_EQ(await<Result>().note, "still heard");
  EXPECT_EQ(heard.size(), 2);
}

TEST_F(HeadUnderAttack, AnswersGatesButFetchesNoResultsWhileTheReportIsBehind) {
  HeadConnection peer(connect(keys).link, 60);
  const auto peer_hears = [&]<class Kind>(const Kind&) {
    serve_until([&] {
      const auto incoming = peer.receive(Poll::kThorough);
      return incoming && peek<Kind>(*incoming) != nullptr;
    });
  };
  head->pause_uploads(true);
  peer.send(PeerHello{"peer", 1, 2});
  peer_hears(JobStart{});
  peer.send(FromAgent{1, Hello{}});
  peer.upload(Result{.note = "kept back"});
  for (uint64_t ticket = 1; ticket <= 3; ++ticket) {
    peer.send(FromAgent{1, GateArrival{ticket}});
    peer_hears(Release{});
  }
  EXPECT_EQ(heard.size(), 1);
  head->pause_uploads(false);
  serve_until([&] { return !peer.receive(Poll::kThorough) && heard.size() > 1; });
  EXPECT_EQ(await<Result>().note, "kept back");
}

class HeadThatEnds : public HeadUnderAttack {
 protected:
  void greet(const Settings& settings = {}) {
    peer = std::make_unique<HeadConnection>(connect(keys).link, 60);
    peer->send(PeerHello{.host = "peer", .rank = 1, .peers = 2, .settings = settings});
  }

  /// Ends the head, and returns the refusal that the peer gets before it takes the head for lost.
  std::optional<JoinRejected> end_head() {
    head.reset();
    for (const Instant deadline = Clock::now() + 30s; peer->loss().empty() && Clock::now() < deadline;) {
      const auto incoming = peer->receive(Poll::kThorough);
      if (!incoming) {
        wait_readable(peer->descriptor(), peer->next_deadline());
      } else if (const auto* refusal = peek<JoinRejected>(*incoming)) {
        return *refusal;
      }
    }
    return std::nullopt;
  }

  std::unique_ptr<HeadConnection> peer;
};

TEST_F(HeadThatEnds, WithoutReadingTheHelloIsTriedAgain) {
  greet();
  EXPECT_TRUE(end_head().value_or(JoinRejected{}).for_now);
}

TEST_F(HeadThatEnds, AfterAdmittingThePeerIsLost) {
  greet();
  await<JobStart>();
  EXPECT_FALSE(end_head());
  EXPECT_EQ(peer->loss(), "its prof has ended");
}

TEST_F(HeadThatEnds, HavingStartedShortAdmitsNobodyOnceItIsOver) {
  Settings impatient;
  impatient.communicator_timeout_s = 0;
  start_head(impatient);
  await<JobStart>();
  head->upload(PeerDone{});
  await<JobDoneAck>();
  greet(impatient);
  const Instant read_by = Clock::now() + 3 * kHeartbeatInterval;
  serve_until([&] { return Clock::now() > read_by; });
  EXPECT_TRUE(end_head().value_or(JoinRejected{}).for_now);
}

TEST(LocalSocket, AdmitsNoOtherUser) {
  if (geteuid() != 0) GTEST_SKIP() << "becoming another user needs root";
  const std::string name = unique_shmem_name();
  const Descriptor listener = listen_local(name);
  const pid_t stranger = fork();
  if (stranger == 0) {
    try {
      if (seteuid(65534) == 0) connect_local(name, Clock::now() + 20s);
    } catch (const CommunicatorError&) {
      _exit(7);  // Nor does an agent talk to another user's prof.
    }
    _exit(0);
  }
  int status = 0;
  waitpid(stranger, &status, 0);
  EXPECT_EQ(WEXITSTATUS(status), 7);
  ASSERT_TRUE(wait_readable(listener.get(), Clock::now()));
  EXPECT_FALSE(accept_local(listener.get()));
}

}  // namespace
}  // namespace prof
