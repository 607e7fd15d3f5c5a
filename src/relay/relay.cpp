#include "relay/relay.h"

#include <poll.h>

#include <array>
#include <utility>

#include "base/poll.h"
#include "protocol/codec.h"

namespace prof {
namespace {

using namespace std::chrono_literals;

constexpr Duration kQueryInterval = 200ms;
/// The link holds a thousand bundles, so a head that takes no more has been silent for a long time.
constexpr Duration kSendTimeout = 120s;
/// A `prof` takes the time that it is told as a sign that the head is alive.
constexpr Duration kLongestVouch = 3 * kQueryInterval;
constexpr int kEventsPerTurn = 64;

}  // namespace

void Relay::run() {
  for (Instant thorough_at; !over_ && !(links_.empty() && Clock::now() >= deserted_from_);) {
    const Instant now = Clock::now();
    const bool thoroughly = now >= std::min(awake_until_, thorough_at);
    if (thoroughly) thorough_at = now + 1ms;
    if (now >= next_query_) ask_time();
    if (pass_on(thoroughly ? Poll::kThorough : Poll::kSpin)) continue;
    if (now < awake_until_) {
      std::this_thread::yield();
    } else {
      std::array<pollfd, 2> sources{{{profs_->descriptor(), POLLIN, 0}, {head_->descriptor(), POLLIN, 0}}};
      poll(sources.data(), sources.size(),
           milliseconds_until(std::min(next_query_, combiner_.due().value_or(next_query_))));
    }
  }
  if (!over_ && combiner_.due()) send(combiner_.take(Clock::now()));
}

bool Relay::pass_on(Poll pace) {
  int events = 0;
  const auto next = [&](Endpoint& endpoint) {
    auto event = next_event(endpoint, pace);
    events += event ? 1 : 0;
    return event;
  };
  const auto is_due = [&] { return combiner_.due() && combiner_.due() <= Clock::now(); };
  for (std::optional<Event> event; events < kEventsPerTurn && (event = next(*profs_));) {
    from_prof(std::move(*event));
    if (combiner_.is_full()) break;
  }
  if (is_due()) send(combiner_.take(Clock::now()));
  for (std::optional<Event> event; !over_ && events < 2 * kEventsPerTurn && (event = next(*head_));) from_head(*event);
  return events > 0;
}

void Relay::from_prof(Event event) {
  if (event.kind == Event::Kind::kClosed) {
    if (links_.erase(event.link) > 0) combiner_.close(event.link, Clock::now());
    return;
  }
  links_.insert(event.link);
  deserted_from_ = {};
  const auto envelope = decode(event.bytes);
  if (const auto* query = envelope ? std::get_if<ClockQuery>(&envelope->message) : nullptr) {
    tell_time(event.link, *query);
    event.bytes = encode({.message = Heartbeat{}});
  } else if (envelope && std::holds_alternative<Arrival>(envelope->message)) {
    awake_until_ = Clock::now() + kSpinWindow;
  }
  combiner_.add(event.link, std::move(event.bytes), envelope, Clock::now());
}

void Relay::from_head(const Event& event) {
  over_ = event.kind == Event::Kind::kClosed;
  if (is_other_version(event.bytes)) {
    // The head has refused us. Any prof that is not told now starts another relay, and hears it from that.
    for (const LinkId link : links_) profs_->send(link, event.bytes);
    over_ = true;
  }
  const auto envelope = decode(event.bytes);
  const auto* bundle = envelope ? std::get_if<Bundle>(&envelope->message) : nullptr;
  if (bundle == nullptr) return;
  heard_at_ = Clock::now();
  for (const auto& [link, bytes] : bundle->parts) {
    if (bytes.empty()) {
      profs_->drop(link);
      if (links_.erase(link) > 0) combiner_.close(link, Clock::now());
      continue;
    }
    const auto told = decode(bytes);
    if (const auto* common = told ? std::get_if<NodeRelease>(&told->message) : nullptr) {
      for (const auto& [own_link, own] : combiner_.share_out(*common)) tell(own_link, encode(own), own);
    } else if (const auto* answer = told ? std::get_if<ClockQuery>(&told->message) : nullptr; answer && link == 0) {
      note_time(*answer);
    } else {
      tell(link, bytes, told);
    }
  }
}

void Relay::tell(LinkId link, std::string_view bytes, const std::optional<Envelope>& envelope) {
  profs_->send(link, bytes);
  if (!envelope) return;
  if (std::holds_alternative<Release>(envelope->message)) awake_until_ = heard_at_ + kSpinWindow;
  combiner_.on_downstream(link, *envelope);
}

void Relay::ask_time() {
  next_query_ = Clock::now() + kQueryInterval;
  send({{{0, encode({.message = ClockQuery{to_nanoseconds(Clock::now())}})}}});
}

void Relay::note_time(const ClockQuery& answer) {
  clock_.add(answer.asked_ns, answer.head_ns, to_nanoseconds(Clock::now()));
  if (first_queries_ > 0 && --first_queries_ > 0) return ask_time();
  for (const auto& [link, query] : std::exchange(early_queries_, {})) tell_time(link, query);
}

void Relay::tell_time(LinkId link, const ClockQuery& query) {
  if (first_queries_ > 0) {
    std::erase_if(early_queries_, [&](const auto& early) { return early.first == link; });
    early_queries_.emplace_back(link, query);
    return;
  }
  if (Clock::now() > heard_at_ + kLongestVouch) return;
  const int64_t head_ns = clock_.to_remote(to_nanoseconds(Clock::now()));
  profs_->send(link, encode({.message = ClockQuery{query.asked_ns, head_ns, clock_.error_ns()}}));
}

void Relay::send(Bundle bundle) {
  if (!head_->send(encode({.message = std::move(bundle)}), Clock::now() + kSendTimeout)) over_ = true;
}

}  // namespace prof
