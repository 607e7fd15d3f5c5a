#include "orchestrator/standby/head_client.h"

#include <poll.h>

#include <array>

#include "base/poll.h"
#include "protocol/codec.h"

namespace prof {

/// UploadReceiver keeps the streams of several peers apart, and a client has just this one.
constexpr int kHead = 0;

void HeadClient::send(const ClientToHead& message) {
  link_->send(encode<ClientToHead>(message), Clock::now() + kHeartbeatInterval);
}

bool HeadClient::read_link() {
  while (const auto event = loss_.empty() ? link_->receive(Clock::now()) : std::nullopt) {
    if (event->kind == Event::Kind::kClosed) loss_ = "its prof has ended";
    if (is_other_version(event->bytes)) loss_ = "it runs another release of prof";
    heard_at_ = heartbeat_.elapsed();
    const auto message = decode<HeadToClient>(event->bytes);
    if (const auto* chunk = message ? std::get_if<UploadChunk>(&*message) : nullptr) {
      replies_.add(kHead, *chunk);
      has_asked_ = false;
      return true;
    }
  }
  return false;
}

std::optional<Reply> HeadClient::receive(int other_fd, bool has_room) {
  for (bool has_waited = false;; has_waited = true) {
    if (heartbeat_.beat(Clock::now())) send(KeepAlive{});
    do {
      if (const auto bytes = replies_.take(kHead)) return decode<Reply>(*bytes);
      if (has_room && !std::exchange(has_asked_, true)) send(ChunkRequest{});
    } while (read_link());
    if (loss_.empty() && heartbeat_.elapsed() - heard_at_ > kCaptureSilence)
      loss_ = "it has been silent for " + std::to_string(kCaptureSilence.count()) +
              " s, as it also is to a command that was itself stopped for that long";
    if (has_waited || !loss_.empty()) return std::nullopt;
    std::array<pollfd, 2> sources{{{link_->descriptor(), POLLIN, 0}, {other_fd, POLLIN, 0}}};
    poll(sources.data(), sources.size(),
         milliseconds_until(has_room ? heartbeat_.next() : Clock::now() + kHeartbeatInterval / 20));
  }
}

HeadClient connect_to_job(const std::string& name) {
  StandbyCall call = call_standby(name, process_variable);
  if (!call.link) throw std::runtime_error(call.failure);
  return HeadClient(std::move(call));
}

}  // namespace prof
