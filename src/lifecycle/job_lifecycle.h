#pragma once

#include <set>
#include <unordered_map>
#include <vector>

#include "lifecycle/heartbeat_clock.h"
#include "lifecycle/standby_service.h"
#include "lifecycle/take_front.h"
#include "lifecycle/upload.h"
#include "lockstep/job/head.h"
#include "lockstep/job/join_validator.h"

namespace prof {

/// The life of a job as its head sees it, as a state machine with no clock, thread, socket or file. It admits the
/// peers, fetches and confirms their results, notices their loss, starts each run of application replay, and
/// acknowledges each peer at the end. What concerns agents and gates it leaves to Head.
///
///   kGathering -> kRunning -> kLeaving -> kOver
///        `-> kRefusing --------------------^
class JobLifecycle {
 public:
  enum class Phase { kGathering, kRefusing, kRunning, kLeaving, kOver };
  /// The head's own `prof` has this link, and its PeerHello comes first.
  static constexpr uint64_t kOwnLink = 0;

  struct Config {
    Settings settings;
    std::string run;
    int64_t epoch_ns = 0;
    std::optional<int> own_ranks;    ///< Overrides how many ranks the head's own program is expected to bring.
    std::string rendezvous_failure;  ///< If it is set, this `prof` is a head only because it found no other.
    std::string command;             ///< On standby, --status shows this.
  };
  struct Send {
    uint64_t link = 0;
    std::optional<HeadToProf> message;  ///< With no message, the link is to be closed.
  };
  /// The head's own `prof` gets the job's updates, and what the other peers have uploaded. A Notice among their
  /// records has been printed already.
  using Incoming = std::variant<JobUpdate, ReportRecord, FilterStats>;

  JobLifecycle(Config config, Instant now);
  JobLifecycle(const JobLifecycle&) = delete;
  JobLifecycle& operator=(const JobLifecycle&) = delete;

  /// Makes this the stand-in for a head that left with `ack`, or was lost without one.
  void stand_in_for(const std::optional<JobDoneAck>& ack) { head_.stand_in_for(ack); }
  /// Unless `reason` is empty, the next PeerHello makes the head refuse the job with it. Call it only in kGathering.
  void on_obstacle(std::string reason) { refusal_ = std::move(reason); }
  void on_message(uint64_t link, ProfToHead&& message, Instant now);
  void on_own_upload(Upload upload, Instant now) { on_upload(Head::kOwnPeer, std::move(upload), now); }
  /// The link has sent bytes that only another release of prof could decode.
  void on_other_version(uint64_t link, Instant now);
  void on_closed(uint64_t link, Instant now);
  /// Answers `take_flush_request`.
  void on_flushed(bool saved, Instant now);
  /// The head's `prof` is about to exit, so the acknowledgements that were held back can go.
  void on_exit();
  /// Asks peers for more of their uploads. The caller leaves it out while the report is behind.
  void fetch_uploads(Instant now);
  /// Takes in one fetched upload, so that no gate waits for more than that. Returns false if none was waiting.
  bool read_upload(Instant now);
  void tick(Instant now);
  Instant next_deadline() const;

  std::vector<Send> take_sends();
  bool has_incoming() const { return !inbox_.empty(); }
  std::optional<Incoming> take_incoming() { return take_front(inbox_); }
  /// Returns true if the caller has to find out whether all records that it has taken are on disk.
  bool take_flush_request();
  Phase phase() const { return phase_; }
  /// Returns null unless the job is on standby. The caller connects it to the clients.
  StandbyService* standby() { return standby_ ? &*standby_ : nullptr; }

 private:
  struct Peer {
    uint64_t link = 0;
    Duration heard_at{};
    uint64_t measurements = 0;
    std::optional<RunEnded> run_ended;
    std::optional<PeerDone> done;
    bool closed = false;            ///< It has been lost or acknowledged.
    std::optional<Instant> ack_by;  ///< It is due an acknowledgement, which waits until then for `last_flush`.
    std::optional<Stored> last_flush;
  };
  struct Flushing {
    int peer = 0;
    uint64_t measurements = 0;
    bool is_last = false;
  };

  void enter(Phase phase);
  Peer& peer_at(int peer) { return peers_.at(static_cast<size_t>(peer)); }
  void deliver(int peer, JobUpdate&& update);
  void send(int peer, HeadToProf&& message);
  void deliver_decisions();

  void on_hello(uint64_t link, const PeerHello& hello, Instant now);
  void on_misfit(uint64_t link, const PeerHello& hello, const std::string& conflict, Instant now);
  /// Returns true if this job is ending, in which case the newcomer may belong to the next one.
  bool turn_away(uint64_t link, const std::string& reason);
  /// Turns the link away. Before the start it refuses the whole job too, which would hang without that peer.
  void refuse(uint64_t link, const std::string& reason, Instant now);
  void refuse_job(const std::string& reason, Instant now);
  void start(Instant now);
  void start_peer(int peer, Instant now);
  void expect_ranks_of(int peer);

  /// The job is making progress, so the head stays for another --communicator-timeout.
  void note_activity(Instant now);
  bool read_upload_of(int peer, Instant now);
  void on_upload(int peer, Upload upload, Instant now);
  void on_record(int peer, ReportRecord record);
  /// The peer's agents are no longer part of the job.
  void close_peer(int peer, const std::string& loss, Instant now);
  void lose(int peer, const std::string& how, Instant now);
  void review_soon(Instant now);
  void decide_next_run();
  void acknowledge_peers(Instant now);
  bool is_flushed(int peer, Instant now);

  Config config_;
  Duration timeout_;
  Phase phase_ = Phase::kGathering;
  Instant began_;
  Instant latest_;  ///< The latest event came at this time.
  Instant phase_deadline_;
  JoinValidator validator_;
  Head head_;
  std::optional<StandbyService> standby_;
  std::vector<Peer> peers_;
  std::unordered_map<uint64_t, int> peer_of_link_;
  HeartbeatClock heartbeat_;
  Instant review_at_ = Instant::max();  ///< Looking at all peers is O(peers), so one review serves many events.

  std::string refusal_;
  int refused_ = 0;
  bool warned_of_twin_ = false;
  bool degraded_ = false;
  bool erred_ = false;

  UploadReceiver uploads_;
  std::set<int> unflushed_;  ///< The next flush is for these peers.
  bool flush_is_due_ = false;
  std::vector<Flushing> flushing_;

  std::vector<Send> sends_;
  std::vector<Send> held_acks_;
  std::deque<Incoming> inbox_;
};

}  // namespace prof
