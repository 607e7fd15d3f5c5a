#include "communicator/network/tcp.h"

#include <sodium.h>
#include <sys/epoll.h>
#include <zmq.hpp>

#include <cstring>
#include <deque>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "communicator/descriptor.h"
#include "model/limits.h"

namespace prof {
namespace {

// Only ZeroMQ's draft API reports disconnects. But a ROUTER refuses to send to a peer that has gone, so the hub probes.
constexpr auto kProbeInterval = std::chrono::milliseconds(250);
constexpr int kLingerMs = 1000;
// Each frame begins with one of these, so that an empty message differs from a probe.
constexpr char kData = 'd';
constexpr char kProbe = 'p';

zmq::socket_t open_socket(zmq::context_t& context, zmq::socket_type type, const TcpAddress& address) {
  zmq::socket_t socket(context, type);
  socket.set(zmq::sockopt::linger, kLingerMs);
  socket.set(zmq::sockopt::maxmsgsize, static_cast<int64_t>(limits::kMessageBytes + 256));  // CURVE adds a header.
  socket.set(zmq::sockopt::ipv6, address.ip == kEveryAddress || address.ip.find(':') != std::string::npos);
  return socket;
}

std::string endpoint_of(const TcpAddress& address) {
  const bool v6 = address.ip.find(':') != std::string::npos;
  return "tcp://" + (v6 ? "[" + address.ip + "]" : address.ip) + ":" + std::to_string(address.port);
}

/// Returns all frames of the next message, or none. Frames beyond `most` are thrown away.
std::vector<zmq::message_t> receive_frames(zmq::socket_t& socket, size_t most) {
  std::vector<zmq::message_t> frames;
  for (bool more = true; more;) {
    zmq::message_t frame;
    if (!socket.recv(frame, zmq::recv_flags::dontwait)) break;
    more = frame.more();
    if (frames.size() < most) frames.push_back(std::move(frame));
  }
  return frames;
}

std::optional<std::string> data_of(const zmq::message_t& frame) {
  const std::string_view bytes = frame.to_string_view();
  if (!bytes.starts_with(kData)) return std::nullopt;
  return std::string(bytes.substr(1));
}

/// Returns one descriptor that is readable when either socket's is.
Descriptor watch(zmq::socket_t& first, zmq::socket_t& second) {
  Descriptor poller(epoll_create1(EPOLL_CLOEXEC));
  for (zmq::socket_t* socket : {&first, &second}) {
    epoll_event interest{.events = EPOLLIN};
    const int fd = socket->get(zmq::sockopt::fd);
    if (epoll_ctl(poller.get(), EPOLL_CTL_ADD, fd, &interest) != 0) throw_errno("cannot watch a ZeroMQ socket");
  }
  return poller;
}

class TcpHub final : public Hub {
 public:
  TcpHub(const TcpAddress& address, const JobKeys& keys)
      : peer_key_(keys.peer_public),
        authenticator_(context_, zmq::socket_type::rep),
        router_(open_socket(context_, zmq::socket_type::router, address)) {
    authenticator_.set(zmq::sockopt::linger, 0);
    authenticator_.bind("inproc://zeromq.zap.01");
    router_.set(zmq::sockopt::curve_server, true);
    router_.set(zmq::sockopt::curve_secretkey, zmq::buffer(keys.head_secret));
    router_.set(zmq::sockopt::router_mandatory, true);
    router_.set(zmq::sockopt::backlog, 4096);
    router_.set(zmq::sockopt::sndhwm, 100000);
    router_.set(zmq::sockopt::handshake_ivl, 5000);
    router_.bind(endpoint_of(address));
    poller_ = watch(router_, authenticator_);
  }

  void send(LinkId link, std::string_view bytes) override {
    const auto identity = identities_.find(link);
    if (identity != identities_.end() && bytes.size() <= limits::kMessageBytes)
      transmit(link, identity->second, kData + std::string(bytes));
  }

  void drop(LinkId link) override { identities_.erase(link); }

  std::optional<Event> receive(Instant deadline) override {
    while (true) {
      if (Clock::now() >= next_probe_) probe();
      authenticate_peers();
      if (auto event = try_receive()) return event;
      // No message is left unread now. One from a peer that had been erased earlier would have made a new link.
      for (const std::string& identity : std::exchange(disconnected_, {})) links_.erase(identity);
      if (!gone_.empty()) {
        const LinkId link = gone_.front();
        gone_.pop_front();
        if (identities_.erase(link) > 0) return Event{.kind = Event::Kind::kClosed, .link = link};
      } else if (!wait_readable(poller_.get(), std::min(deadline, next_probe_)) && Clock::now() >= deadline) {
        return std::nullopt;
      }
    }
  }

  std::optional<Event> try_receive() override {
    for (auto frames = receive_frames(router_, 2); frames.size() == 2; frames = receive_frames(router_, 2)) {
      const auto [entry, added] = links_.try_emplace(frames[0].to_string(), last_link_ + 1);
      if (added) identities_[++last_link_] = entry->first;
      auto bytes = data_of(frames[1]);
      if (bytes && identities_.contains(entry->second)) return Event{.link = entry->second, .bytes = std::move(*bytes)};
    }
    return std::nullopt;
  }

  int descriptor() const override { return poller_.get(); }

 private:
  void transmit(LinkId link, const std::string& to, const std::string& frame) {
    if (zmq_send(router_.handle(), to.data(), to.size(), ZMQ_SNDMORE | ZMQ_DONTWAIT) < 0 ||
        zmq_send(router_.handle(), frame.data(), frame.size(), ZMQ_DONTWAIT) < 0) {
      if (zmq_errno() == EHOSTUNREACH) disconnected_.insert(to);  // Otherwise its queue is full.
      gone_.push_back(link);
    }
  }

  void probe() {
    next_probe_ = Clock::now() + kProbeInterval;
    for (const auto& [identity, link] : links_) transmit(link, identity, {kProbe});
  }

  /// Answers ZeroMQ's authentication requests (RFC 27), and admits only the job's one peer key.
  void authenticate_peers() {
    for (auto request = receive_frames(authenticator_, 7); !request.empty();
         request = receive_frames(authenticator_, 7)) {
      const bool known = request.size() == 7 && request[6].size() == peer_key_.size() &&
                         sodium_memcmp(request[6].data(), peer_key_.data(), peer_key_.size()) == 0;
      const std::string_view id = request.size() > 1 ? request[1].to_string_view() : "";
      for (const std::string_view part : std::array<std::string_view, 5>{"1.0", id, known ? "200" : "400", "", ""}) {
        authenticator_.send(zmq::buffer(part), zmq::send_flags::sndmore);
      }
      authenticator_.send(zmq::message_t(), zmq::send_flags::none);
    }
  }

  JobKeys::Key peer_key_;
  zmq::context_t context_;
  zmq::socket_t authenticator_;
  zmq::socket_t router_;
  Descriptor poller_;
  std::map<std::string, LinkId> links_;       ///< Holds each peer from its first message until it has disconnected.
  std::map<LinkId, std::string> identities_;  ///< Holds the peers that are still listened to.
  LinkId last_link_ = 0;
  std::deque<LinkId> gone_;             ///< A send to these has failed, and they are yet to be reported as closed.
  std::set<std::string> disconnected_;  ///< These identities are yet to be erased from `links_`.
  Instant next_probe_;
};

class TcpLink final : public Link {
 public:
  TcpLink(const TcpAddress& address, const JobKeys& keys)
      : dealer_(open_socket(context_, zmq::socket_type::dealer, address)), monitor_(context_, zmq::socket_type::pair) {
    dealer_.set(zmq::sockopt::curve_serverkey, zmq::buffer(keys.head_public));
    dealer_.set(zmq::sockopt::curve_publickey, zmq::buffer(keys.peer_public));
    dealer_.set(zmq::sockopt::curve_secretkey, zmq::buffer(keys.peer_secret));
    // A new connection would be a new link. Turning reconnection off would make ZeroMQ drop unread messages.
    dealer_.set(zmq::sockopt::reconnect_ivl, INT_MAX / 4);
    monitor_.set(zmq::sockopt::linger, 0);
    if (zmq_socket_monitor(dealer_.handle(), "inproc://monitor", ZMQ_EVENT_ALL) != 0) throw zmq::error_t();
    monitor_.connect("inproc://monitor");
    poller_ = watch(dealer_, monitor_);
    dealer_.connect(endpoint_of(address));
  }
  TcpLink(const TcpLink&) = delete;
  TcpLink& operator=(const TcpLink&) = delete;
  ~TcpLink() override {
    zmq_socket_monitor(dealer_.handle(), nullptr, 0);
    const int linger_ms = admitted_ && !closed_ ? kLingerMs : 0;
    zmq_setsockopt(dealer_.handle(), ZMQ_LINGER, &linger_ms, sizeof linger_ms);
  }

  bool await_handshake(Instant deadline) {
    do {
      read_monitor();
      static_cast<void>(dealer_.get(zmq::sockopt::events));  // Resets the dealer's descriptor.
    } while (!admitted_ && !closed_ && wait_readable(poller_.get(), deadline));
    return admitted_;
  }

  bool reached() const { return reached_; }

  bool send(std::string_view bytes, Instant deadline) override {
    if (bytes.size() > limits::kMessageBytes) return false;
    const std::string frame = kData + std::string(bytes);
    while (!closed_) {
      if (zmq_send(dealer_.handle(), frame.data(), frame.size(), ZMQ_DONTWAIT) >= 0) return true;
      if (!wait_readable(poller_.get(), deadline)) break;
      read_monitor();
    }
    return false;
  }

  std::optional<Event> receive(Instant deadline) override {
    do {
      read_monitor();
      if (auto event = try_receive()) return event;
    } while (wait_readable(poller_.get(), deadline));
    return std::nullopt;
  }

  std::optional<Event> try_receive() override {
    for (auto frames = receive_frames(dealer_, 1); !frames.empty(); frames = receive_frames(dealer_, 1)) {
      if (auto bytes = data_of(frames[0])) return Event{.bytes = std::move(*bytes)};
    }
    return closed_ ? std::optional(Event{.kind = Event::Kind::kClosed}) : std::nullopt;
  }

  int descriptor() const override { return poller_.get(); }

 private:
  void read_monitor() {
    for (auto frames = receive_frames(monitor_, 1); !frames.empty(); frames = receive_frames(monitor_, 1)) {
      uint16_t event = 0;
      std::memcpy(&event, frames[0].data(), sizeof event);
      if (event == ZMQ_EVENT_CONNECTED) reached_ = true;
      if (event == ZMQ_EVENT_HANDSHAKE_SUCCEEDED) admitted_ = true;
      if (event == ZMQ_EVENT_DISCONNECTED || event == ZMQ_EVENT_CLOSED || event == ZMQ_EVENT_CONNECT_RETRIED) {
        closed_ = true;
      }
    }
  }

  zmq::context_t context_;
  zmq::socket_t dealer_;
  zmq::socket_t monitor_;
  Descriptor poller_;
  bool reached_ = false;
  bool admitted_ = false;
  bool closed_ = false;
};

}  // namespace

std::unique_ptr<Hub> listen_tcp(const TcpAddress& address, const JobKeys& keys) try {
  return std::make_unique<TcpHub>(address, keys);
} catch (const zmq::error_t& error) {
  if (error.num() == EADDRINUSE) return nullptr;
  throw CommunicatorError("Cannot listen on " + endpoint_of(address) + ": " + error.what());
}

TcpAttempt connect_tcp(const TcpAddress& address, const JobKeys& keys, Instant deadline) try {
  auto link = std::make_unique<TcpLink>(address, keys);
  if (link->await_handshake(deadline)) return {.link = std::move(link)};
  return {.rejected = link->reached()};
} catch (const zmq::error_t& error) {
  throw CommunicatorError("Cannot connect to " + endpoint_of(address) + ": " + error.what());
}

}  // namespace prof
