// The contract of communicator/communicator.h, for every communicator, with real processes at the other end.

#include "communicator/communicator.h"

#include <gtest/gtest.h>
#include <sys/wait.h>

#include <csignal>
#include <functional>
#include <map>
#include <thread>

#include "communicator/descriptor.h"
#include "communicator/network/tcp.h"
#include "communicator/shmem.h"
#include "model/limits.h"

namespace prof {
namespace {

using namespace std::chrono_literals;

Instant soon() { return Clock::now() + 20s; }

/// A forked process that starts when told to. Fork before opening any endpoint: ZeroMQ does not survive it.
class Child {
 public:
  explicit Child(const std::function<void(int)>& body) {
    std::array<int, 2> ends{};
    EXPECT_EQ(pipe(ends.data()), 0);
    const Descriptor reader(ends[0]);
    writer_ = Descriptor(ends[1]);
    if ((pid_ = fork()) != 0) return;
    alarm(60);
    int word = 0;
    if (read(reader.get(), &word, sizeof word) == sizeof word) body(word);
    _exit(0);
  }
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child() {
    signal(SIGKILL);
    waitpid(pid_, nullptr, 0);
  }

  void start(int word) const { EXPECT_EQ(write(writer_.get(), &word, sizeof word), sizeof word); }
  void signal(int number) const { kill(pid_, number); }
  void freeze() const {
    signal(SIGSTOP);
    waitpid(pid_, nullptr, WUNTRACED);
  }

 private:
  Descriptor writer_;
  pid_t pid_ = 0;
};

class Contract : public testing::TestWithParam<const char*> {
 protected:
  static bool is_tcp() { return GetParam() == std::string("tcp"); }

  /// A port, which also makes a name.
  static int free_address() {
    for (int port = 10000 + getpid() % 9000;; ++port) {
      if (listen_tcp({"127.0.0.1", port}, derive_keys("secret", "job"))) return port;
    }
  }

  static std::unique_ptr<Hub> listen(int address) {
    if (is_tcp()) return listen_tcp({"127.0.0.1", address}, derive_keys("secret", "job"));
    return listen_shmem("prof-test-" + std::to_string(address));
  }

  static std::unique_ptr<Link> connect(int address) {
    for (const Instant deadline = soon(); Clock::now() < deadline; std::this_thread::sleep_for(10ms)) {
      try {
        auto link = is_tcp() ? connect_tcp({"127.0.0.1", address}, derive_keys("secret", "job"), deadline).link
                             : connect_shmem("prof-test-" + std::to_string(address), deadline);
        if (link) return link;
      } catch (const CommunicatorError&) {
        continue;  // The hub's process has not got there yet.
      }
    }
    throw CommunicatorError("no hub");
  }

  /// A link that says hello and then sends back whatever it gets.
  static void echo(int address) {
    const auto link = connect(address);
    link->send("hello", soon());
    for (std::optional<Event> event; (event = link->receive(soon())) && event->kind == Event::Kind::kMessage;) {
      link->send(event->bytes, soon());
    }
  }

  /// A hub that does the same.
  static void serve(int address) {
    const auto hub = listen(address);
    while (const auto event = hub->receive(soon())) hub->send(event->link, event->bytes);
  }

  std::unique_ptr<Hub> start(std::initializer_list<const Child*> children) {
    address_ = free_address();
    auto hub = listen(address_);
    for (const Child* child : children) child->start(address_);
    return hub;
  }

  std::unique_ptr<Link> link_to(const Child& server) {
    server.start(address_ = free_address());
    auto link = connect(address_);
    EXPECT_TRUE(link->send("hello", soon()));
    EXPECT_EQ(next(*link).bytes, "hello");
    return link;
  }

  int address() const { return address_; }
  static Event next(Endpoint& endpoint) { return endpoint.receive(soon()).value(); }

 private:
  int address_ = 0;
};

TEST_P(Contract, MessagesOfAnySizeArriveWholeAndInOrder) {
  const Child child(echo);
  const auto hub = start({&child});
  const LinkId link = next(*hub).link;
  std::vector<std::string> messages{"", std::string("\0\1", 2), std::string(limits::kMessageBytes, 'x')};
  for (size_t i = 0; i < 3000; ++i) messages.emplace_back(i, static_cast<char>(i));
  for (const std::string& message : messages) hub->send(link, message);
  for (const std::string& message : messages) ASSERT_TRUE(next(*hub).bytes == message) << message.size();
}

TEST_P(Contract, LinksAreKeptApart) {
  const Child first(echo);
  const Child second(echo);
  const auto hub = start({&first, &second});
  const std::map<LinkId, std::string> sent{{next(*hub).link, "one"}, {next(*hub).link, "two"}};
  ASSERT_EQ(sent.size(), 2);
  for (const auto& [link, text] : sent) hub->send(link, text);
  for (int i = 0; i < 2; ++i) {
    const Event event = next(*hub);
    EXPECT_EQ(event.bytes, sent.at(event.link));
  }
}

TEST_P(Contract, LastWordsComeBeforeTheNewsOfClosing) {
  const Child child([](int address) {
    const auto link = connect(address);
    for (int i = 0; i < 500; ++i) link->send(std::to_string(i), soon());
  });
  const auto hub = start({&child});
  for (int i = 0; i < 500; ++i) {
    ASSERT_EQ(next(*hub).bytes, std::to_string(i));
    if (i == 0) std::this_thread::sleep_for(500ms);
  }
  EXPECT_EQ(next(*hub).kind, Event::Kind::kClosed);
}

TEST_P(Contract, AHubsLastWordsArriveToo) {
  const Child server([](int address) {
    const auto hub = listen(address);
    hub->send(next(*hub).link, "hello");
    hub->send(next(*hub).link, "farewell");
  });
  const auto link = link_to(server);
  link->send("bye", soon());
  std::this_thread::sleep_for(500ms);
  EXPECT_EQ(next(*link).bytes, "farewell");
  EXPECT_EQ(next(*link).kind, Event::Kind::kClosed);
}

TEST_P(Contract, AKilledLinkIsReported) {
  const Child child(echo);
  const auto hub = start({&child});
  const LinkId link = next(*hub).link;
  child.signal(SIGKILL);
  const Event event = next(*hub);
  EXPECT_EQ(event.kind, Event::Kind::kClosed);
  EXPECT_EQ(event.link, link);
  hub->send(link, "to nobody");
  EXPECT_FALSE(hub->receive(Clock::now() + 300ms));
}

TEST_P(Contract, AKilledHubIsReported) {
  const Child server(serve);
  const auto link = link_to(server);
  server.signal(SIGKILL);
  EXPECT_EQ(next(*link).kind, Event::Kind::kClosed);
  EXPECT_FALSE(link->send("to nobody", soon()));
}

TEST_P(Contract, AFrozenLinkIsSilentAndHoldsUpNobody) {
  const Child frozen(echo);
  const auto hub = start({&frozen});
  const LinkId link = next(*hub).link;
  frozen.freeze();
  const std::string large(size_t{8} << 20, 'x');
  hub->send(link, large);
  EXPECT_FALSE(hub->receive(Clock::now() + 600ms));
  frozen.signal(SIGCONT);
  EXPECT_TRUE(next(*hub).bytes == large);
}

TEST_P(Contract, SendingToAFrozenHubEndsAtTheDeadline) {
  const Child server(serve);
  const auto link = link_to(server);
  server.freeze();
  EXPECT_FALSE(link->receive(Clock::now() + 100ms));
  int sent = 0;
  while (sent < 100000 && link->send(std::string(10000, 'x'), Clock::now() + 100ms)) ++sent;
  EXPECT_LT(sent, 100000);
}

TEST_P(Contract, AnOversizedMessageIsRefusedAndTheLinkGoesOn) {
  const Child server(serve);
  const auto link = link_to(server);
  EXPECT_FALSE(link->send(std::string(limits::kMessageBytes + 1, 'x'), soon()));
  EXPECT_TRUE(link->send("small", soon()));
  EXPECT_EQ(next(*link).bytes, "small");
}

TEST_P(Contract, ADroppedLinkIsHeardNoMore) {
  const Child child(echo);
  const auto hub = start({&child});
  const LinkId link = next(*hub).link;
  hub->send(link, "echo this");
  hub->drop(link);
  EXPECT_FALSE(hub->receive(Clock::now() + 600ms));
}

TEST_P(Contract, AFloodDoesNotStarveOtherLinks) {
  const Child flood([](int address) {
    const auto link = connect(address);
    for (int i = 0; i < 2000000; ++i) link->send("flood", soon());
  });
  const Child quiet(echo);
  const auto hub = start({&flood});
  int floods = next(*hub).bytes == "flood" ? 1 : 0;
  quiet.start(address());
  while (next(*hub).bytes == "flood") {
    if (++floods % 100 == 0) std::this_thread::sleep_for(1ms);  // Slower than the flood, which so never runs dry.
  }
  EXPECT_LT(floods, 1000000);
}

TEST_P(Contract, TheDescriptorWakesAPoll) {
  const Child server(serve);
  const auto link = link_to(server);
  server.freeze();
  link->send("wake", soon());
  ASSERT_FALSE(link->receive(Clock::now()));
  server.signal(SIGCONT);
  std::optional<Event> event;
  while (!event && wait_readable(link->descriptor(), soon())) event = link->receive(Clock::now());
  EXPECT_EQ(event.value().bytes, "wake");
}

INSTANTIATE_TEST_SUITE_P(Communicators, Contract, testing::Values("shmem", "tcp"),
                         [](const auto& instance) { return instance.param; });

}  // namespace
}  // namespace prof
