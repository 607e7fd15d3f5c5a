#include "orchestrator/job/head_server.h"

#include <fmt/format.h>

#include <random>

#include "orchestrator/process/program.h"
#include "protocol/codec.h"

namespace prof {
namespace {

/// After this many events from the network, the timers and this `prof`'s own agents get a turn.
constexpr int kEventsPerRound = 256;

JobLifecycle new_job(Settings settings, std::optional<int> ranks, const std::string& failure,
                     const HeadServer::Standby& standby) {
  settings.captures_on_request = settings.captures_on_request && standby.listing;
  std::random_device random;
  const Instant now = Clock::now();
  const int64_t epoch_ns = to_nanoseconds(std::chrono::system_clock::now().time_since_epoch()) - to_nanoseconds(now);
  return {{settings, fmt::format("{:08x}{:08x}", random(), random()), epoch_ns, ranks, failure, standby.command}, now};
}

}  // namespace

HeadServer::HeadServer(const Settings& settings, Rendezvous rendezvous, std::optional<int> ranks,
                       FlushResults flush_results, Standby standby)
    : rendezvous_(std::move(rendezvous)),
      standby_(std::move(standby)),
      own_ranks_(ranks.value_or(0)),
      flush_results_(std::move(flush_results)),
      job_(new_job(settings, ranks, rendezvous_.failure, standby_)) {}

HeadServer::~HeadServer() {
  job_.on_exit();
  send_pending();
}

std::optional<HeadLink::Incoming> HeadServer::receive(Poll pace) {
  if (job_.has_incoming()) return job_.take_incoming();
  if (pace == Poll::kThorough) run_timers();
  send_pending();
  if (rendezvous_.hub) take_events(pace);
  if (standby_.listing && pace == Poll::kThorough) serve_clients();
  return job_.take_incoming();
}

void HeadServer::run_timers() {
  if (flushed_.valid() && flushed_.wait_for(Duration::zero()) == std::future_status::ready)
    job_.on_flushed(std::exchange(flushed_, {}).get(), Clock::now());
  job_.tick(Clock::now());
  if (job_.take_flush_request()) flushed_ = flush_results_();
}

void HeadServer::take_events(Poll pace) {
  const Instant now = Clock::now();
  int events = 0;
  for (;; ++events) {
    if (!are_uploads_paused()) job_.fetch_uploads(now);
    send_pending();
    const auto event = events < kEventsPerRound ? next_event(*rendezvous_.hub, pace) : std::nullopt;
    if (!event) break;
    on_event(*event);
  }
  busy_ = job_.read_upload(now) || events > 0;
}

void HeadServer::serve_clients() {
  Hub& hub = standby_.listing->hub();
  StandbyService& service = *job_.standby();
  for (int events = 0; events < kEventsPerRound; ++events) {
    for (const auto& [link, message] : service.take_sends())
      message ? hub.send(link, encode<HeadToClient>(*message)) : hub.drop(link);
    const auto event = hub.receive(Clock::now());
    if (!event) return;
    if (auto message = decode<ClientToHead>(event->bytes)) {
      service.on_client(event->link, std::move(*message), Clock::now());
    } else if (event->kind == Event::Kind::kClosed) {
      service.on_client_gone(event->link, Clock::now());
    } else {
      hub.send(event->link,
               encode<HeadToClient>(KeepAlive{}));  // By this, another release of prof sees that it is one.
      hub.drop(event->link);
    }
    send_pending();
  }
}

void HeadServer::on_event(const Event& event) {
  if (event.kind == Event::Kind::kClosed) return job_.on_closed(event.link, Clock::now());
  if (auto message = decode<ProfToHead>(event.bytes)) return on_message(event.link, std::move(*message));
  if (is_other_version(event.bytes)) job_.on_other_version(event.link, Clock::now());
}

void HeadServer::on_message(LinkId link, ProfToHead&& message) {
  const Instant now = Clock::now();
  if (peek<Arrival>(message) != nullptr || std::holds_alternative<NodeArrival>(message)) stay_awake(now);
  if (std::holds_alternative<PeerHello>(message) && job_.phase() == JobLifecycle::Phase::kGathering) {
    // The first hello checks for all links that are expected. Nodes may yet turn out to need more, so each one checks.
    const int to_come = link == JobLifecycle::kOwnLink ? rendezvous_.connections + own_ranks_ : 0;
    job_.on_obstacle(descriptor_shortage(to_come).value_or(standby_.obstacle));
  }
  job_.on_message(link, std::move(message), now);
}

void HeadServer::send_pending() {
  for (const auto& [link, message] : job_.take_sends())
    message ? rendezvous_.hub->send(link, encode<HeadToProf>(*message)) : rendezvous_.hub->drop(link);
}

}  // namespace prof
