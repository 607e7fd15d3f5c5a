#include "orchestrator/job/head_server.h"

#include <fmt/format.h>

#include <random>
#include <utility>

#include "orchestrator/process/descriptor_limit.h"
#include "protocol/codec.h"

namespace prof {
namespace {

using namespace std::chrono_literals;

/// Peers that come later than this after a refusal have to wait for their own timeout.
constexpr Duration kRefusalLinger = 3s;
/// A launcher learns that our rank has failed only when we exit, and until then the others may hang.
constexpr Duration kFailureLinger = 3s;
/// Events taken from the network before the timers and our own agents get a turn.
constexpr int kEventsPerRound = 256;
constexpr Duration kReviewDelay = 1ms;
constexpr Duration kFlushTimeout = 10s;

std::string new_run_id() {
  std::random_device random;
  return fmt::format("{:08x}{:08x}", random(), random());
}

}  // namespace

HeadServer::HeadServer(const Settings& settings, Rendezvous release_id, std::optional<int> ranks,
                       SecureResults secure_results)
    : settings_(settings),
      meeting_(std::move(release_id)),
      ranks_(ranks),
      secure_results_(std::move(secure_results)),
      admission_(new_run_id()),
      head_(settings),
      epoch_ns_(to_nanoseconds(std::chrono::system_clock::now().time_since_epoch()) - to_nanoseconds(Clock::now())),
      phase_deadline_(Clock::now() + from_seconds(settings.communicator_timeout_s)) {}

void HeadServer::send(ProfToHead message) {
  on_message(0, peers_.empty() ? std::nullopt : std::optional(Head::kOwnPeer), message);
}

std::optional<HeadLink::Incoming> HeadServer::receive(Poll pace) {
  if (inbox_.empty()) {
    if (pace == Poll::kThorough) run_timers();
    take_events(pace);
  }
  if (inbox_.empty()) return std::nullopt;
  std::optional<Incoming> incoming = std::move(inbox_.front());
  inbox_.pop_front();
  return incoming;
}

void HeadServer::take_events(Poll pace) {
  const Instant now = meeting_.hub ? Clock::now() : Instant();
  int events = 0;
  for (bool more = true; more;) {
    deliver_decisions();
    if (!meeting_.hub) return;
    if (!are_uploads_paused()) {
      for (const int peer : freight_.fetch(now)) send_to(peer, ChunkRequest{});
    }
    const auto event = next_event(*meeting_.hub, pace);
    if (event) on_event(*event);
    more = event && ++events < kEventsPerRound;
  }
  // One message at a time, so that a gate waits for no more than that.
  const auto peer = freight_.ready();
  if (peer && inbox_.empty()) unload(*peer);
  busy_ = events > 0 || peer;
}

bool HeadServer::unload(int peer) {
  const auto bytes = freight_.unload(peer);
  if (auto upload = bytes ? decode<Upload>(*bytes) : std::nullopt) on_upload(peer, std::move(*upload));
  return bytes.has_value();
}

Instant HeadServer::next_deadline() const {
  return busy_ ? Clock::now() : std::min({pulse_.next(), review_at_, head_.next_deadline().value_or(Instant::max())});
}

void HeadServer::deliver_decisions() {
  for (auto& decision : head_.take_output()) {
    match(
        decision, [&](Head::ToPeer& to) { deliver(to.peer, std::move(to.message)); },
        [&](Head::ToNode& to) { meeting_.hub->send(to.link, encode<HeadToProf>(std::move(to.message))); });
  }
}

void HeadServer::deliver(int peer, JobUpdate update) {
  if (peer == Head::kEveryPeer) {
    for (int each = 0; each < admission_.joined(); ++each) deliver(each, update);
  } else if (peer == Head::kOwnPeer) {
    inbox_.emplace_back(std::move(update));
  } else {
    send_to(peer, std::move(update));
  }
}

void HeadServer::send_to(int remote_peer, const HeadToProf& message) {
  const Peer& remote = peers_.at(static_cast<size_t>(remote_peer));
  if (!remote.closed) meeting_.hub->send(remote.link, encode<HeadToProf>(message));
}

void HeadServer::on_event(const Event& event) {
  const auto known = peer_of_link_.find(event.link);
  if (event.kind == Event::Kind::kClosed) {
    if (known != peer_of_link_.end())
      lose(known->second,
           "has left without finishing: it or its node's prof-relay was killed, or it gave up on this head.");
    return;
  }
  const auto peer = known != peer_of_link_.end() ? std::optional(known->second) : std::nullopt;
  if (peer) peers_[static_cast<size_t>(*peer)].heard_at = pulse_.elapsed();
  if (auto message = decode<ProfToHead>(event.bytes)) {
    on_message(event.link, peer, *message);
  } else if (!peer && is_other_version(event.bytes)) {
    refuse(event.link, "A peer runs another release of prof than the head. Use the same prof on every node.");
  }
}

void HeadServer::on_message(LinkId link, std::optional<int> peer, ProfToHead& message) {
  const bool is_in_job = peer && phase_ == Phase::kRunning && !peers_.at(static_cast<size_t>(*peer)).closed;
  match(
      message,
      [&](const PeerHello& hello) {
        if (!peer) on_hello(link, hello);
      },
      [&](const FromAgent& from) {
        if (is_in_job) on_agent(*peer, from);
      },
      [&](const ProcessGone& gone) {
        if (is_in_job) head_.handle(*peer, gone, note_activity());
      },
      [&](Notice& notice) {
        if (is_in_job) on_upload(*peer, std::move(notice));
      },
      [&](const AnyOf<UploadPending, UploadChunk> auto& part) {
        if (!is_in_job) return;
        note_activity();
        freight_.add(*peer, part);
      },
      [&](const ClockQuery& query) {
        if (peer) send_to(*peer, ClockAnswer{query.asked_ns, to_nanoseconds(Clock::now())});
      },
      [](const KeepAlive&) {},
      [&](NodeArrival& merged) {
        if (phase_ != Phase::kRunning) return;
        const Instant now = note_activity();
        stay_awake(now);
        head_.handle(link, std::move(merged), now);
      },
      [&](const NodeHeartbeat& beat) {
        for (const int each : beat.peers) {
          if (each > 0 && each < admission_.joined()) peers_[static_cast<size_t>(each)].heard_at = pulse_.elapsed();
        }
      });
}

void HeadServer::on_hello(LinkId link, const PeerHello& hello) {
  if (phase_ == Phase::kRefusing) return refuse(link, refusal_);
  if (const auto conflict = admission_.conflict(hello)) return on_misfit(link, hello, *conflict);
  if (phase_ == Phase::kOver) return;  // Unanswered, it looks for the next head when we have gone.
  const int peer = admission_.add(hello);
  peers_.push_back({link, pulse_.elapsed()});
  if (peer != Head::kOwnPeer) peer_of_link_[link] = peer;
  if (phase_ == Phase::kRunning) return start_peer(peer);
  if (peer != Head::kOwnPeer) send_to(peer, KeepAlive{});  // It has been admitted.
  // The head's own hello knows how many to expect. The nodes may yet turn out to have fewer ranks each.
  const int to_come = peer == Head::kOwnPeer ? meeting_.connections + ranks_.value_or(0) : 0;
  if (const auto shortage = descriptor_shortage(to_come)) return refuse(0, *shortage);
  if (admission_.full()) start();
}

void HeadServer::on_misfit(LinkId link, const PeerHello& hello, const std::string& conflict) {
  if (admission_.is_stranger(hello)) return static_cast<void>(turn_away(link, conflict));
  if (phase_ != Phase::kRunning) return refuse(link, conflict);
  if (turn_away(link, conflict) || std::exchange(warned_of_twin_, true)) return;
  deliver(Head::kEveryPeer,
          Notice{Notice::Level::kWarning,
                 "Another prof came with this job's id, and was turned away. If two jobs have that id, this run "
                 "may mix ranks of both. " +
                     conflict});
}

bool HeadServer::turn_away(LinkId link, const std::string& reason) {
  // Jobs that are started by hand, one after another, meet at the same port.
  const bool ending = std::any_of(peers_.begin(), peers_.end(), [](const Peer& peer) { return peer.done; });
  meeting_.hub->send(link, encode<HeadToProf>(JoinRejected{reason, ending}));
  meeting_.hub->drop(link);
  return ending;
}

// Before the job starts, one misfit stops all: the others would hang without it. Later, it alone is turned away.
void HeadServer::refuse(LinkId link, const std::string& reason) {
  if (link != 0) {
    turn_away(link, reason);
    ++refused_;
  }
  if (phase_ != Phase::kGathering) return;
  phase_ = Phase::kRefusing;
  refusal_ = reason;
  phase_deadline_ = Clock::now() + kRefusalLinger;
  for (int peer = 1; peer < admission_.joined(); ++peer) deliver(peer, JoinRejected{reason});
}

void HeadServer::start() {
  if (const auto problem = admission_.report_problem()) return refuse(0, *problem);
  phase_ = Phase::kRunning;
  std::string shortage;
  if (!meeting_.failure.empty()) {
    shortage = meeting_.failure + " So " + JoinValidator::describe(admission_.hello(0)) + " is profiled on its own.";
  } else if (!admission_.full()) {
    shortage = fmt::format(
        "After {:g} s, {} had not joined the head on {}. The others start anyway. Check that every rank runs under "
        "prof with the same secret, and --communicator-tcp-num-peers.",
        settings_.communicator_timeout_s, admission_.describe_absent(), admission_.hello(0).host);
  }
  if (!shortage.empty()) {
    degraded_ = true;
    head_.start_short(Clock::now());
    deliver(Head::kEveryPeer, Notice{Notice::Level::kDegraded, shortage});
  }
  if (const auto doubt = admission_.doubt()) deliver(Head::kOwnPeer, Notice{Notice::Level::kWarning, *doubt});
  for (int peer = 0; peer < admission_.joined(); ++peer) start_peer(peer);
}

void HeadServer::expect_ranks_of(int peer) {
  head_.add_peer(peer, admission_.hello(peer), peer == Head::kOwnPeer ? ranks_ : std::nullopt);
}

void HeadServer::start_peer(int peer) {
  expect_ranks_of(peer);
  JobStart start = admission_.start(peer);
  start.epoch_ns = epoch_ns_;
  deliver(peer, std::move(start));
}

Instant HeadServer::note_activity() {
  const Instant now = Clock::now();
  if (!peers_.front().failed) phase_deadline_ = now + from_seconds(settings_.communicator_timeout_s);
  return now;
}

void HeadServer::on_agent(int peer, const FromAgent& from) {
  if (peers_.at(static_cast<size_t>(peer)).done) return;
  const Instant now = std::holds_alternative<Heartbeat>(from.message) ? Clock::now() : note_activity();
  if (std::holds_alternative<Arrival>(from.message)) stay_awake(now);
  head_.handle(peer, from, now);
}

void HeadServer::on_upload(int peer, Upload upload) {
  Peer& from = peers_.at(static_cast<size_t>(peer));
  if (from.closed) return;
  const Instant now = note_activity();
  match(
      upload, [&](ReportRecord& record) { on_record(peer, std::move(record)); },
      [&](FilterStats& filter_stats) {
        if (peer != Head::kOwnPeer) inbox_.emplace_back(std::move(filter_stats));
      },
      [&](const RunEnded& ended) {
        review_soon();
        from.run_ended = ended;
        head_.close_peer(peer, "", now);
      },
      [&](const PeerDone& done) {
        review_soon();
        from.done = true;
        from.failed = done.failed;
        if (done.failed) head_.note_failure(peer);
        head_.close_peer(peer, "", now);
        if (peer == Head::kOwnPeer && done.failed) phase_deadline_ = now + kFailureLinger;
      });
}

void HeadServer::on_record(int peer, ReportRecord record) {
  if (const auto* notice = std::get_if<Notice>(&record)) {
    degraded_ = degraded_ || notice->level == Notice::Level::kDegraded;
    erred_ = erred_ || notice->level == Notice::Level::kError;
  }
  if (peer == Head::kOwnPeer) return;
  if (is_measurement(record)) {
    ++peers_.at(static_cast<size_t>(peer)).records;
    unconfirmed_.insert(peer);
  }
  inbox_.emplace_back(std::move(record));
}

void HeadServer::lose(int peer, const std::string& how) {
  Peer& lost = peers_.at(static_cast<size_t>(peer));
  while (unload(peer)) {
  }
  if (std::exchange(lost.closed, true)) return;
  review_soon();
  meeting_.hub->drop(lost.link);
  const std::string who = "The prof of " + JoinValidator::describe(admission_.hello(peer)) + " ";
  if (phase_ == Phase::kGathering) return refuse(0, who + "left before the job started. Look at its output.");
  if (phase_ != Phase::kRunning || lost.done) return;
  head_.close_peer(peer, who + how + " If it left a report of its own, join the two with --import.", Clock::now());
}

void HeadServer::review_soon() { review_at_ = std::min(review_at_, Clock::now() + kReviewDelay); }

void HeadServer::run_timers() {
  const Instant now = Clock::now();
  if (now >= review_at_) {
    review_at_ = Instant::max();
    decide_next_run();
    say_farewells();  // While the inbox is empty, every result that we have counted has been handed out.
  }
  if (pulse_.beat(now)) {
    review_soon();
    confirm_results();
    for (int peer = 1; peer < admission_.joined(); ++peer) {
      if (pulse_.elapsed() - peers_[static_cast<size_t>(peer)].heard_at <=
          from_seconds(settings_.communicator_timeout_s))
        continue;
      lose(peer, fmt::format("has been silent for {:g} s: it is frozen or the network is cut.",
                             settings_.communicator_timeout_s));
    }
  }
  if (phase_ == Phase::kRunning) head_.tick(now);
  if (phase_ == Phase::kGathering && now >= phase_deadline_) start();
  if (phase_ == Phase::kRefusing &&
      (now >= phase_deadline_ || admission_.joined() + refused_ >= admission_.hello(0).peers)) {
    phase_ = Phase::kOver;
    inbox_.emplace_back(JoinRejected{refusal_});
  }
}

void HeadServer::confirm_results() {
  if (confirmed_.valid() && confirmed_.wait_for(0s) != std::future_status::ready) return;
  for (const auto& [peer, records] : std::exchange(confirming_, {}))
    deliver(peer, Stored{confirmed_.get() ? std::optional(records) : std::nullopt});
  // Only while the inbox is empty has every record that we have counted been handed out.
  if (unconfirmed_.empty() || !inbox_.empty()) return;
  for (const int peer : std::exchange(unconfirmed_, {}))
    confirming_.emplace_back(peer, peers_[static_cast<size_t>(peer)].records);
  confirmed_ = secure_results_();
}

// The ranks need each other, so the job runs again on all peers or on none.
void HeadServer::decide_next_run() {
  const auto any = [&](auto test) { return std::any_of(peers_.begin(), peers_.end(), test); };
  if (phase_ != Phase::kRunning || !any([](const Peer& peer) { return peer.run_ended.has_value(); })) return;
  const bool stopped = !admission_.full() || any([](const Peer& peer) { return peer.done || peer.closed; });
  if (!stopped && any([](const Peer& peer) { return !peer.run_ended; })) return;
  const auto said = [&](bool RunEnded::*flag) {
    return any([&](const Peer& peer) { return peer.run_ended.value_or(RunEnded{}).*flag; });
  };
  const bool again = !stopped && said(&RunEnded::unfinished) && said(&RunEnded::advanced);
  if (again) {
    deliver_decisions();
    degraded_ = degraded_ || head_.degraded();
    head_ = Head(settings_);
  }
  for (int peer = 0; peer < admission_.joined(); ++peer) {
    if (again) expect_ranks_of(peer);
    if (std::exchange(peers_[static_cast<size_t>(peer)].run_ended, std::nullopt)) deliver(peer, NextRun{again});
  }
}

// The head stays while others have work for it. When it leaves first, they go on alone and write their own reports.
// A launcher kills the job at the first failing exit status. So a peer that would fail only on our account is kept
// until every program has ended, and the head has printed its results.
void HeadServer::say_farewells() {
  if (phase_ != Phase::kRunning) return;
  const auto over = [](const Peer& peer) { return peer.done || peer.closed; };
  const bool overdue = Clock::now() >= phase_deadline_;
  const bool leaving = peers_.front().done && (overdue || std::all_of(peers_.begin(), peers_.end(), over));
  const bool all_done = admission_.full() && std::ranges::all_of(peers_, &Peer::done);
  const bool degraded = degraded_ || head_.degraded();
  const bool failing = degraded || erred_;
  std::shared_future<bool> secured;
  const Instant secured_by = Clock::now() + kFlushTimeout;
  for (int index = 0; index < admission_.joined(); ++index) {
    Peer& peer = peers_[static_cast<size_t>(index)];
    const bool kept = index == Head::kOwnPeer || !peer.done || (failing && !peer.failed && !overdue);
    if (peer.closed || (kept && !leaving)) continue;
    if (!peer.secured.valid()) {
      if (!secured.valid()) secured = secure_results_();
      peer.secured = secured;
      peer.secured_by = secured_by;
    }
    // Until we leave, other ranks may have gates, which must not wait for the disk.
    const bool known = peer.secured.wait_until(leaving ? peer.secured_by : Clock::now()) == std::future_status::ready;
    if (!known && !leaving && Clock::now() < peer.secured_by) {
      review_soon();
      continue;
    }
    const bool stored = known && peer.secured.get();
    const JobDoneAck farewell{stored ? peer.records : 0, degraded, head_.failed_rank(), all_done && stored};
    if (leaving && failing && peer.done && index != Head::kOwnPeer) {
      last_words_.emplace_back(peer.link, encode<HeadToProf>(farewell));
    } else {
      deliver(index, farewell);
    }
    peer.closed = true;
  }
  if (leaving) phase_ = Phase::kOver;
}

HeadServer::~HeadServer() {
  for (const auto& [link, bytes] : last_words_) meeting_.hub->send(link, bytes);
}

}  // namespace prof
