#pragma once

#include <deque>
#include <optional>
#include <utility>

#include "base/clock.h"

namespace prof::simulation {

/// Carries one direction of a link, in order and with delays. An empty message closes the link.
template <class Message>
class Wire {
 public:
  void put(std::optional<Message> message, Instant due) { queue_.emplace_back(due, std::move(message)); }
  bool has_arrived(Instant now) const { return !queue_.empty() && queue_.front().first <= now; }
  std::optional<Message> take() {
    std::optional<Message> message = std::move(queue_.front().second);
    queue_.pop_front();
    return message;
  }

 private:
  std::deque<std::pair<Instant, std::optional<Message>>> queue_;
};

}  // namespace prof::simulation
