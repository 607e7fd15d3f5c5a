#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "base/clock.h"

// The one interface of `shmem` and `tcp`: a hub, and links to it.
//
// Messages arrive whole and in order, and all that were sent arrive before the news that their sender has gone.
// The death of the process at the other end is noticed within 2 s. A frozen one is just silent.
// Only the same user's processes get in. No call waits beyond its deadline.
namespace prof {

struct CommunicatorError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

using LinkId = uint64_t;

struct Event {
  enum class Kind { kMessage, kClosed };

  Kind kind = Kind::kMessage;
  LinkId link = 0;  ///< At a hub: who it is from. Counts from 1.
  std::string bytes;
};

/// What a hub and a link have in common. One thread receives.
class Endpoint {
 public:
  virtual ~Endpoint() = default;

  /// Nothing once the deadline has passed. It has to be called at least four times a second.
  virtual std::optional<Event> receive(Instant deadline) = 0;
  /// An event that is already there, as cheaply as can be. Until the next `receive`, senders need not wake us.
  virtual std::optional<Event> try_receive() = 0;
  /// For poll(2). After `receive` has returned nothing, and until the next `send` or `try_receive`, it becomes readable
  /// when there may be an event.
  virtual int descriptor() const = 0;
};

enum class Poll {
  kThorough,  ///< Runs the timers, and leaves the descriptors ready to wait on.
  kSpin,      ///< Takes what is there, while a gate is busy.
};

inline std::optional<Event> next_event(Endpoint& endpoint, Poll mode) {
  return mode == Poll::kSpin ? endpoint.try_receive() : endpoint.receive(Clock::now());
}

class Link : public Endpoint {
 public:
  /// False if the hub has gone, the message is too large, or the hub has not made room by the deadline.
  virtual bool send(std::string_view bytes, Instant deadline) = 0;
};

class Hub : public Endpoint {
 public:
  /// Never waits, as one stalled link must not stall the others. A link that has no room left is dropped.
  virtual void send(LinkId link, std::string_view bytes) = 0;
  /// Ignores the link from now on. No event follows.
  virtual void drop(LinkId link) = 0;
};

}  // namespace prof
