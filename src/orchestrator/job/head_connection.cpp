#include "orchestrator/job/head_connection.h"

#include <fmt/format.h>

#include "model/limits.h"
#include "protocol/codec.h"

namespace prof {
namespace {

constexpr uint64_t kOwnLink = 1;

}  // namespace

void HeadConnection::send(const Envelope& envelope) {
  if (is_freight(envelope.message)) {
    freight_.add(encode(envelope));
    // There is one for every gate, so they wait for the next heartbeat.
    if (!std::holds_alternative<ArrivalRecord>(envelope.message)) offer_freight();
    return;
  }
  const Message& message = envelope.message;
  const Instant now = Clock::now();
  const bool is_arrival = std::holds_alternative<Arrival>(message);
  if (is_arrival) stay_awake(now);
  if (relayed_ || envelope.process == 0 || std::holds_alternative<Heartbeat>(message)) {
    backlog_.push_back(encode(envelope));
  } else {
    combiner_.add(kOwnLink, encode(envelope), envelope, now);
    if (!is_arrival || combiner_.due() <= now) take_combined(now);
  }
  flush();
}

void HeadConnection::take_combined(Instant now) {
  for (Bundle::Part& part : combiner_.take(now).parts) backlog_.push_back(std::move(part.bytes));
}

void HeadConnection::offer_freight() {
  if (const auto offer = freight_.offer()) send({.message = *offer});
}

void HeadConnection::flush() {
  while (!backlog_.empty() && link_->send(backlog_.front(), Clock::now())) backlog_.pop_front();
  if (backlog_.size() <= limits::kUnsentMessages) return;
  loss_ = "it takes no more messages, so it is frozen or the network is cut";
  backlog_.clear();
}

std::optional<Envelope> HeadConnection::receive(Poll pace) {
  if (!loss_.empty()) return std::nullopt;
  if (combiner_.due() && combiner_.due() <= Clock::now()) take_combined(Clock::now());
  if (pace == Poll::kThorough && pulse_.beat(Clock::now()) && backlog_.empty()) {
    ask_time();
    offer_freight();
  }
  flush();
  for (std::optional<Event> event; inbox_.empty() && (event = next_event(*link_, pace));) {
    if (event->kind == Event::Kind::kClosed) {
      // A head answers every peer that it admits, so this one may have been an earlier job's, on its way out.
      if (!answered_)
        return Envelope{.message =
                            JoinRejected{"The head ended without answering. Look at the output of rank 0.", true}};
      loss_ = relayed_ ? "its prof has ended, or this node's prof-relay" : "its prof has ended";
      return std::nullopt;
    }
    if (is_other_version(event->bytes)) {
      return Envelope{.message =
                          JoinRejected{"The head runs another release of prof. Use the same prof on every node."}};
    }
    if (auto envelope = decode(event->bytes)) hear(std::move(*envelope));
  }
  if (!inbox_.empty()) {
    Envelope envelope = std::move(inbox_.front());
    inbox_.pop_front();
    return envelope;
  }
  if (pulse_.elapsed() - heard_at_ > from_seconds(timeout_s_)) {
    loss_ = fmt::format("it has been silent for {:g} s, so it is frozen or the network is cut", timeout_s_);
  }
  return std::nullopt;
}

void HeadConnection::hear(Envelope envelope) {
  heard_at_ = pulse_.elapsed();
  const Message& message = envelope.message;
  if (const auto* answer = std::get_if<ClockQuery>(&message)) {
    note_time(*answer);
    if (first_queries_ > 0 && --first_queries_ > 0) ask_time();
    return;  // A relay answers it whether the head has admitted us or not.
  }
  answered_ = true;
  if (const auto* common = std::get_if<NodeRelease>(&message)) {
    for (auto& [link, own] : combiner_.share_out(*common)) hear(std::move(own));
  } else if (std::holds_alternative<ChunkRequest>(message)) {
    send({.message = freight_.take()});
  } else if (!std::holds_alternative<Heartbeat>(message)) {
    if (std::holds_alternative<Release>(message)) stay_awake(Clock::now());
    combiner_.on_downstream(kOwnLink, envelope);
    inbox_.push_back(std::move(envelope));
  }
}

}  // namespace prof
