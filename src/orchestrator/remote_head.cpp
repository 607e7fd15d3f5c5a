#include "orchestrator/remote_head.h"

#include <fmt/format.h>

#include "model/codec.h"

namespace prof {

void RemoteHead::send(const Envelope& envelope) {
  backlog_.push_back(encode(envelope));
  flush();
}

void RemoteHead::flush() {
  while (!backlog_.empty() && link_->send(backlog_.front(), Clock::now())) backlog_.pop_front();
}

std::optional<Envelope> RemoteHead::receive() {
  if (!loss_.empty()) return std::nullopt;
  if (pulse_.beat(Clock::now()) && backlog_.empty()) ask_time();
  flush();
  while (const auto event = link_->receive(Clock::now())) {
    if (event->kind == Event::Kind::kClosed) {
      // A head answers every peer that it admits, so this one may have been an earlier job's, on its way out.
      if (!answered_)
        return Envelope{.message = Refusal{"The head ended without answering. Look at the output of rank 0.", true}};
      loss_ = "its prof has ended";
      return std::nullopt;
    }
    answered_ = true;
    heard_at_ = pulse_.elapsed();
    if (is_other_version(event->bytes)) {
      return Envelope{.message = Refusal{"The head runs another release of prof. Use the same prof on every node."}};
    }
    auto envelope = decode(event->bytes);
    if (const auto* answer = envelope ? std::get_if<ClockQuery>(&envelope->message) : nullptr) {
      note_time(*answer);
      if (first_queries_ > 0 && --first_queries_ > 0) ask_time();
    } else if (envelope && !std::holds_alternative<Heartbeat>(envelope->message)) {
      return envelope;
    }
  }
  if (pulse_.elapsed() - heard_at_ > from_seconds(timeout_s_)) {
    loss_ = fmt::format("it has been silent for {:g} s, so it is frozen or the network is cut", timeout_s_);
  }
  return std::nullopt;
}

}  // namespace prof
