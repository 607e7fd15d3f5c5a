#include "orchestrator/job/head_connection.h"

#include <fmt/format.h>

#include "model/limits.h"
#include "protocol/codec.h"

namespace prof {

constexpr uint64_t kOwnLink = 1;

void HeadConnection::send(ProfToHead&& message) {
  const Instant now = Clock::now();
  const bool is_arrival = peek<Arrival>(message) != nullptr;
  if (is_arrival) stay_awake(now);
  const bool is_of_agent = std::holds_alternative<FromAgent>(message) || std::holds_alternative<ProcessGone>(message);
  if (relayed_ || !is_of_agent || (!is_arrival && peek<Heartbeat>(message) != nullptr)) {
    backlog_.push_back(encode<ProfToHead>(message));
  } else {
    aggregator_.add(kOwnLink, encode<ProfToHead>(message), &message, now);
    if (!is_arrival || aggregator_.due() <= now) take_aggregated(now);
  }
  flush();
}

void HeadConnection::upload(const Upload& upload) {
  uploads_.add(encode<Upload>(upload));
  // Every gate makes an ArrivalRecord, so those are offered only with the next heartbeat.
  if (peek<ArrivalRecord>(upload) == nullptr) offer_uploads();
}

void HeadConnection::take_aggregated(Instant now) {
  for (Bundle::Part& part : aggregator_.take(now).parts) backlog_.push_back(std::move(part.bytes));
}

void HeadConnection::offer_uploads() {
  if (const auto offer = uploads_.offer()) send(*offer);
}

void HeadConnection::flush() {
  while (!backlog_.empty() && link_->send(backlog_.front(), Clock::now())) backlog_.pop_front();
  if (backlog_.size() <= limits::kUnsentMessages) return;
  loss_ = "it takes no more messages, so it is frozen or the network is cut";
  backlog_.clear();
}

std::optional<HeadLink::Incoming> HeadConnection::receive(Poll pace) {
  if (!loss_.empty()) return std::nullopt;
  if (aggregator_.due() && aggregator_.due() <= Clock::now()) take_aggregated(Clock::now());
  if (pace == Poll::kThorough && heartbeat_.beat(Clock::now()) && backlog_.empty()) {
    ask_time();
    offer_uploads();
  }
  flush();
  for (std::optional<Event> event; inbox_.empty() && (event = next_event(*link_, pace));) {
    if (event->kind == Event::Kind::kClosed) {
      // A head answers every peer that it admits, so this one may have been an earlier job's, on its way out.
      if (!answered_) return JoinRejected{"The head ended without answering. Look at the output of rank 0.", true};
      loss_ = relayed_ ? "its prof has ended, or this node's prof-relay" : "its prof has ended";
      return std::nullopt;
    }
    if (is_other_version(event->bytes)) {
      return JoinRejected{"The head runs another release of prof. Use the same prof on every node."};
    }
    if (auto message = decode<HeadToProf>(event->bytes)) hear(*message);
  }
  if (!inbox_.empty()) return take_front(inbox_);
  if (silence() > from_seconds(timeout_s_)) {
    loss_ = fmt::format("it has been silent for {:g} s, so it is frozen or the network is cut", timeout_s_);
  }
  return std::nullopt;
}

void HeadConnection::hear(HeadToProf& message) {
  heard_at_ = heartbeat_.elapsed();
  // A relay tells the time whether the head has admitted us or not.
  answered_ = answered_ || !std::holds_alternative<ClockAnswer>(message);
  match(
      message, [&](JobUpdate& update) { hear(update); },
      [&](const NodeRelease& common) {
        for (auto& [link, own] : aggregator_.share_out(common)) hear(own);
      },
      [&](const ChunkRequest&) { send(uploads_.take()); },
      [&](const ClockAnswer& answer) {
        note_time(answer);
        if (first_queries_ > 0 && --first_queries_ > 0) ask_time();
      },
      [](const KeepAlive&) {});
}

void HeadConnection::hear(JobUpdate& update) {
  if (peek<Release>(update) != nullptr) stay_awake(Clock::now());
  aggregator_.on_downstream(kOwnLink, update);
  inbox_.emplace_back(std::move(update));
}

}  // namespace prof
