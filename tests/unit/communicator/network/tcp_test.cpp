// What the TCP hub does beyond the contract in communicator_test.cpp.

#include "communicator/network/tcp.h"

#include <gtest/gtest.h>
#include <unistd.h>
#include <zmq.hpp>

namespace prof {
namespace {

using namespace std::chrono_literals;

/// The head of a job on standby gets a connection for each --status, so it must keep nothing of those that have ended.
/// These peers all have one routing id. A hub that still knew the id would take them for the first, and ignore them.
class Visitors : public testing::Test {
 protected:
  Visitors() {
    while (!hub_) hub_ = listen_tcp({"127.0.0.1", ++port_}, keys_);
  }

  zmq::socket_t visit() {
    zmq::socket_t peer(context_, zmq::socket_type::dealer);
    peer.set(zmq::sockopt::linger, 0);
    peer.set(zmq::sockopt::routing_id, "visitor");
    peer.set(zmq::sockopt::curve_serverkey, zmq::buffer(keys_.head_public));
    peer.set(zmq::sockopt::curve_publickey, zmq::buffer(keys_.peer_public));
    peer.set(zmq::sockopt::curve_secretkey, zmq::buffer(keys_.peer_secret));
    peer.connect("tcp://127.0.0.1:" + std::to_string(port_));
    speak(peer);
    return peer;
  }

  static void speak(zmq::socket_t& peer) { EXPECT_TRUE(peer.send(zmq::str_buffer("dhello"))); }
  Hub& hub() { return *hub_; }
  Event next() { return hub_->receive(Clock::now() + 20s).value(); }
  bool stays_quiet() { return !hub_->receive(Clock::now() + 1s); }

 private:
  JobKeys keys_ = derive_keys("secret", "job");
  int port_ = 10000 + getpid() % 9000;
  std::unique_ptr<Hub> hub_;
  zmq::context_t context_;
};

TEST_F(Visitors, OneThatHasLeftIsForgotten) {
  zmq::socket_t peer = visit();
  const LinkId first = next().link;
  peer.close();
  ASSERT_EQ(next().kind, Event::Kind::kClosed);
  peer = visit();
  const Event event = next();
  EXPECT_EQ(event.bytes, "hello");
  EXPECT_NE(event.link, first);
}

TEST_F(Visitors, ADroppedOneIsIgnoredUntilItLeavesAndThenForgotten) {
  zmq::socket_t peer = visit();
  const LinkId first = next().link;
  hub().drop(first);
  ASSERT_TRUE(stays_quiet());
  speak(peer);
  ASSERT_TRUE(stays_quiet());
  peer.close();
  ASSERT_TRUE(stays_quiet());
  peer = visit();
  const Event event = next();
  EXPECT_EQ(event.bytes, "hello");
  EXPECT_NE(event.link, first);
}

}  // namespace
}  // namespace prof
