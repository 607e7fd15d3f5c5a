#pragma once

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "base/clock.h"

// `shmem` and `tcp` share this interface, of one hub and many links to it.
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
  LinkId link = 0;  ///< At a hub this names the sender, counting from 1.
  std::string bytes;
};

/// Hubs and links receive in the same way. Only one thread may do so at a time.
class Endpoint {
 public:
  virtual ~Endpoint() = default;

  /// Returns nothing once the deadline has passed. It has to be called at least four times a second.
  virtual std::optional<Event> receive(Instant deadline) = 0;
  /// Returns an event that is already there, at least cost. Until the next `receive`, senders need not wake us.
  virtual std::optional<Event> try_receive() = 0;
  /// Returns a descriptor for poll(2). After `receive` has returned nothing, and until the next `send` or
  /// `try_receive`, it becomes readable when there may be an event.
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
  /// Returns false if the hub has gone, the message is too large, or the hub has not made room by the deadline.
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
