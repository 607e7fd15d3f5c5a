#include "lifecycle/job_lifecycle.h"

#include <array>

#include "base/log.h"
#include "protocol/codec.h"

namespace prof {

/// A head whose own program has failed stays only this long: the launcher learns of the failure when the head exits,
/// and until then the other ranks may hang.
constexpr Duration kFailureLinger = 3s;
/// An acknowledgement waits this long for the head's disk. After that it tells the peer to keep its own results.
constexpr Duration kFlushTimeout = 10s;
constexpr Duration kReviewDelay = 1ms;

JobLifecycle::JobLifecycle(Config config, Instant now)
    : config_(std::move(config)),
      timeout_(from_seconds(config_.settings.communicator_timeout_s)),
      phase_deadline_(now + timeout_),
      validator_(config_.run),
      head_(config_.settings) {
  if (config_.settings.is_standby())
    standby_.emplace(head_, StandbyService::Config{config_.command, config_.settings.captures_on_request}, now);
}

void JobLifecycle::enter(Phase phase) {
  constexpr std::array kNames{"gathering", "refusing", "running", "leaving", "over"};
  PROF_DEBUG("job: {} -> {}", kNames.at(static_cast<size_t>(phase_)), kNames.at(static_cast<size_t>(phase)));
  phase_ = phase;
}

void JobLifecycle::deliver(int peer, JobUpdate&& update) {
  if (peer == Head::kEveryPeer) {
    for (int each = 0; each < validator_.joined(); ++each) deliver(each, JobUpdate(update));
  } else if (peer == Head::kOwnPeer) {
    inbox_.emplace_back(std::move(update));
  } else {
    send(peer, std::move(update));
  }
}

void JobLifecycle::send(int peer, HeadToProf&& message) {
  if (!peer_at(peer).closed) sends_.push_back({peer_at(peer).link, std::move(message)});
}

void JobLifecycle::deliver_decisions() {
  for (auto& decision : head_.take_output()) {
    match(
        decision,
        [&](Head::ToPeer& to) {
          if (!standby_ || !standby_->intercept(to.message, latest_)) deliver(to.peer, std::move(to.message));
        },
        [&](Head::ToNode& to) {
          sends_.push_back({to.link, std::move(to.message)});
        });
  }
  if (!standby_) return;
  for (auto& [agent, order] : standby_->take_orders()) deliver(agent.peer, ToAgent{agent.process, std::move(order)});
}

std::vector<JobLifecycle::Send> JobLifecycle::take_sends() {
  deliver_decisions();
  return std::exchange(sends_, {});
}

void JobLifecycle::on_message(uint64_t link, ProfToHead&& message, Instant now) {
  latest_ = now;
  // A link has no peer until its hello is accepted. A relay's link, which speaks for a whole node, never has one.
  const auto known = peer_of_link_.find(link);
  const bool is_peer = known != peer_of_link_.end();
  const int peer = is_peer ? known->second : -1;
  if (is_peer) peer_at(peer).heard_at = heartbeat_.elapsed();
  const bool is_in_job = is_peer && phase_ == Phase::kRunning && !peer_at(peer).closed;
  match(
      message,
      [&](const PeerHello& hello) {
        if (!is_peer) on_hello(link, hello, now);
      },
      [&](const FromAgent& from) {
        if (!is_in_job || peer_at(peer).done) return;
        if (!std::holds_alternative<Heartbeat>(from.message)) note_activity(now);
        if (standby_) standby_->on_agent({peer, from.process}, from.message, now);
        head_.handle(peer, from, now);
      },
      [&](const ProcessGone& gone) {
        if (!is_in_job) return;
        note_activity(now);
        if (standby_) standby_->on_process_gone({peer, gone.process});
        head_.handle(peer, gone, now);
      },
      [&](Notice& notice) {
        if (is_in_job) on_upload(peer, std::move(notice), now);
      },
      [&](const AnyOf<UploadPending, UploadChunk> auto& part) {
        if (!is_in_job) return;
        note_activity(now);
        uploads_.add(peer, part);
      },
      [&](const ClockQuery& query) {
        if (is_peer) send(peer, ClockAnswer{query.asked_ns, to_nanoseconds(now)});
      },
      [](const KeepAlive&) {},
      [&](NodeArrival& merged) {
        if (phase_ != Phase::kRunning) return;
        note_activity(now);
        head_.handle(link, std::move(merged), now);
      },
      [&](const NodeHeartbeat& beat) {
        for (const int each : beat.peers) {
          if (each > 0 && each < validator_.joined()) peer_at(each).heard_at = heartbeat_.elapsed();
        }
      });
}

void JobLifecycle::note_activity(Instant now) {
  if (!peer_at(Head::kOwnPeer).done.value_or(PeerDone{}).failed) phase_deadline_ = now + timeout_;
}

void JobLifecycle::fetch_uploads(Instant now) {
  if (standby_ && standby_->has_backlog()) return;
  for (const int peer : uploads_.fetch(now)) send(peer, ChunkRequest{});
}

bool JobLifecycle::read_upload(Instant now) {
  const auto peer = uploads_.ready();
  if (peer && inbox_.empty()) read_upload_of(*peer, now);
  return peer.has_value();
}

bool JobLifecycle::read_upload_of(int peer, Instant now) {
  const auto bytes = uploads_.take(peer);
  if (auto upload = bytes ? decode<Upload>(*bytes) : std::nullopt) on_upload(peer, std::move(*upload), now);
  return bytes.has_value();
}

void JobLifecycle::on_upload(int peer, Upload upload, Instant now) {
  if (phase_ != Phase::kRunning || peer_at(peer).closed) return;
  note_activity(now);
  match(
      upload, [&](ReportRecord& record) { on_record(peer, std::move(record)); },
      [&](FilterStats& filter_stats) {
        if (peer != Head::kOwnPeer) inbox_.emplace_back(std::move(filter_stats));
      },
      [&](const RunEnded& ended) {
        peer_at(peer).run_ended = ended;
        close_peer(peer, "", now);
        review_soon(now);
      },
      [&](FromCapture& from) {
        if (!standby_) return;
        if (auto notice = standby_->on_record({peer, from.process}, std::move(from.record), now))
          deliver(Head::kOwnPeer, std::move(*notice));
      },
      [&](const PeerDone& done) {
        PROF_DEBUG("job: peer {} is done{}", peer, done.failed ? ", and its program failed or was interrupted" : "");
        peer_at(peer).done = done;
        if (done.failed) head_.note_failure(peer);
        if (done.failed && peer == Head::kOwnPeer) phase_deadline_ = now + kFailureLinger;
        close_peer(peer, "", now);
        review_soon(now);
      });
}

void JobLifecycle::close_peer(int peer, const std::string& loss, Instant now) {
  if (standby_) standby_->on_peer_closed(peer, now);
  head_.close_peer(peer, loss, now);
}

void JobLifecycle::on_record(int peer, ReportRecord record) {
  if (const auto* notice = std::get_if<Notice>(&record)) {
    degraded_ = degraded_ || notice->level == Notice::Level::kDegraded;
    erred_ = erred_ || notice->level == Notice::Level::kError;
  }
  if (peer == Head::kOwnPeer) return;
  if (is_measurement(record)) {
    ++peer_at(peer).measurements;
    unflushed_.insert(peer);
  }
  inbox_.emplace_back(std::move(record));
}

bool JobLifecycle::take_flush_request() {
  // Only while the inbox is empty has the caller taken every measurement that has been counted.
  if (!inbox_.empty() || !flushing_.empty() || !std::exchange(flush_is_due_, false)) return false;
  for (const int peer : std::exchange(unflushed_, {}))
    flushing_.push_back({peer, peer_at(peer).measurements, peer_at(peer).ack_by.has_value()});
  return !flushing_.empty();
}

void JobLifecycle::on_flushed(bool saved, Instant now) {
  for (const auto& [peer, measurements, is_last] : std::exchange(flushing_, {})) {
    const Stored stored{saved ? std::optional(measurements) : std::nullopt};
    if (measurements > 0) deliver(peer, stored);
    if (is_last) peer_at(peer).last_flush = stored;
    if (is_last) review_at_ = now;
  }
}

void JobLifecycle::on_closed(uint64_t link, Instant now) {
  const auto known = peer_of_link_.find(link);
  if (known == peer_of_link_.end()) return;
  lose(known->second, "has left without finishing: it or its node's prof-relay was killed, or it gave up on this head.",
       now);
}

void JobLifecycle::lose(int peer, const std::string& how, Instant now) {
  while (read_upload_of(peer, now)) {
  }
  if (std::exchange(peer_at(peer).closed, true)) return;
  PROF_DEBUG("job: peer {} {}", peer, how);
  review_soon(now);
  sends_.push_back({peer_at(peer).link, std::nullopt});
  const std::string who = "The prof of " + JoinValidator::describe(validator_.hello(peer)) + " ";
  if (phase_ == Phase::kGathering) return refuse_job(who + "left before the job started. Look at its output.", now);
  if (phase_ != Phase::kRunning || peer_at(peer).done) return;
  close_peer(peer, who + how + " If it left a report of its own, join the two with --import.", now);
}

void JobLifecycle::review_soon(Instant now) { review_at_ = std::min(review_at_, now + kReviewDelay); }

Instant JobLifecycle::next_deadline() const {
  const auto gates = phase_ == Phase::kRunning ? head_.next_deadline() : std::nullopt;
  return std::min({heartbeat_.next(), review_at_, gates.value_or(Instant::max()),
                   standby_ ? standby_->next_deadline() : Instant::max()});
}

void JobLifecycle::tick(Instant now) {
  latest_ = now;
  if (now >= review_at_) {
    review_at_ = Instant::max();
    deliver_decisions();  // They must not come after an acknowledgement, or be lost with the Head of an earlier run.
    if (phase_ == Phase::kRunning) decide_next_run();
    if (phase_ == Phase::kRunning || phase_ == Phase::kLeaving) acknowledge_peers(now);
  }
  if (heartbeat_.beat(now)) {
    review_soon(now);
    flush_is_due_ = true;
    for (int peer = 1; peer < validator_.joined(); ++peer) {
      if (peer_at(peer).closed || heartbeat_.elapsed() - peer_at(peer).heard_at <= timeout_) continue;
      const double timeout_s = config_.settings.communicator_timeout_s;
      lose(peer, fmt::format("has been silent for {:g} s: it is frozen or the network is cut.", timeout_s), now);
    }
  }
  if (phase_ == Phase::kRunning) head_.tick(now);
  if (standby_) standby_->tick(now);
  if (phase_ == Phase::kGathering && now >= phase_deadline_) start(now);
  if (phase_ == Phase::kRefusing &&
      (now >= phase_deadline_ || validator_.joined() + refused_ >= validator_.hello(Head::kOwnPeer).peers)) {
    enter(Phase::kOver);
    deliver(Head::kOwnPeer, JoinRejected{refusal_});
  }
}

// The ranks need each other, so the program runs again on all peers or on none.
void JobLifecycle::decide_next_run() {
  const auto any = [&](auto test) { return std::ranges::any_of(peers_, test); };
  if (!any([](const Peer& peer) { return peer.run_ended.has_value(); })) return;
  const bool stopped = !validator_.full() || any([](const Peer& peer) { return peer.done || peer.closed; });
  if (!stopped && any([](const Peer& peer) { return !peer.run_ended; })) return;
  const bool again = !stopped && any([](const Peer& peer) { return peer.run_ended->unfinished; }) &&
                     any([](const Peer& peer) { return peer.run_ended->advanced; });
  PROF_DEBUG("job: the program {}", again ? "runs again" : "does not run again");
  if (again) {
    degraded_ = degraded_ || head_.degraded();
    head_ = Head(config_.settings);
  }
  for (int peer = 0; peer < validator_.joined(); ++peer) {
    if (again) expect_ranks_of(peer);
    if (std::exchange(peer_at(peer).run_ended, std::nullopt)) deliver(peer, NextRun{again});
  }
}

// The first call asks for the peer's last flush. Later ones say whether it has finished, or run out of time.
bool JobLifecycle::is_flushed(int peer, Instant now) {
  if (!peer_at(peer).ack_by) {
    peer_at(peer).ack_by = now + kFlushTimeout;
    unflushed_.insert(peer);
    flush_is_due_ = true;
  }
  return peer_at(peer).last_flush || now >= *peer_at(peer).ack_by;
}

// The head stays while other peers have work for it. If it leaves first, they stand alone and write their own reports.
//
// A launcher kills the job at the first failing exit status. So a peer that would fail only because the job is degraded
// is not acknowledged until every program has ended, and the head has printed its results.
void JobLifecycle::acknowledge_peers(Instant now) {
  const bool overdue = now >= phase_deadline_;
  const bool all_over = std::ranges::all_of(peers_, [](const Peer& peer) { return peer.done || peer.closed; });
  const bool may_leave = phase_ == Phase::kRunning && peer_at(Head::kOwnPeer).done && (overdue || all_over);
  if (may_leave && (!standby_ || standby_->close(now))) enter(Phase::kLeaving);
  const bool leaving = phase_ == Phase::kLeaving;
  const bool all_done =
      validator_.full() && std::ranges::all_of(peers_, [](const Peer& peer) { return peer.done.has_value(); });
  const bool degraded = !standby_ && (degraded_ || head_.degraded());
  const bool failing = degraded || erred_;

  bool others_wait = false;
  // The head's own `prof` comes last, as it stops serving the others once it is acknowledged.
  for (int index = validator_.joined() - 1; index >= 0; --index) {
    Peer& peer = peer_at(index);
    const bool may_go_early = index != Head::kOwnPeer && peer.done && (!failing || peer.done->failed || overdue);
    if (peer.closed || !(leaving || may_go_early)) continue;
    if (!is_flushed(index, now) || (index == Head::kOwnPeer && others_wait)) {
      others_wait = true;
      review_soon(now);
      continue;
    }
    const std::optional<uint64_t> saved = peer.last_flush.value_or(Stored{}).records;
    const JobDoneAck ack{saved.value_or(0), degraded, head_.failed_rank(), all_done && saved};
    PROF_DEBUG("job: peer {} is acknowledged, with {} of its {} uploads saved", index, ack.records_stored,
               peer.measurements);
    if (leaving && failing && peer.done && index != Head::kOwnPeer) {
      held_acks_.push_back({peer.link, ack});
    } else {
      deliver(index, ack);
    }
    peer.closed = true;
  }
  if (leaving && !others_wait) enter(Phase::kOver);
}

void JobLifecycle::on_exit() {
  for (Send& ack : std::exchange(held_acks_, {})) sends_.push_back(std::move(ack));
}

}  // namespace prof
