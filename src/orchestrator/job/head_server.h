#pragma once

#include <deque>
#include <functional>
#include <future>
#include <set>
#include <unordered_map>
#include <vector>

#include "communicator/network/rendezvous.h"
#include "lockstep/job/head.h"
#include "lockstep/job/join_validator.h"
#include "orchestrator/job/head_link.h"
#include "orchestrator/job/upload.h"

namespace prof {

/// This `prof` is the head. It serves its own agents and, if the meeting has a hub, the other `prof`s.
class HeadServer final : public HeadLink {
 public:
  /// Says, in time, whether the results that `receive` has handed out so far are on disk.
  using SecureResults = std::function<std::shared_future<bool>()>;

  /// `ranks` overrides how many our own program brings.
  HeadServer(const Settings& settings, Rendezvous release_id, std::optional<int> ranks, SecureResults secure_results);

  HeadServer(const HeadServer&) = delete;
  HeadServer& operator=(const HeadServer&) = delete;
  /// Lets the peers that have finished go.
  ~HeadServer() override;

  /// See Head::succeed.
  void succeed(const std::optional<JobDoneAck>& farewell) { head_.succeed(farewell); }

  void send(ProfToHead message) override;
  void upload(const Upload& upload) override { on_upload(Head::kOwnPeer, upload); }
  std::optional<Incoming> receive(Poll pace) override;
  int descriptor() const override { return meeting_.hub ? meeting_.hub->descriptor() : -1; }
  Instant next_deadline() const override;
  std::string loss() const override { return {}; }
  uint64_t unfetched_bytes() const override { return 0; }

 private:
  enum class Phase { kGathering, kRefusing, kRunning, kOver };

  struct Peer {
    LinkId link = 0;
    Duration heard_at{};
    uint64_t records = 0;  ///< As in Stored.
    bool done = false;
    bool failed = false;
    bool closed = false;
    std::optional<RunEnded> run_ended;
    std::shared_future<bool> secured;  ///< Its results, once it is to be let go.
    Instant secured_by;
  };

  void take_events(Poll pace);
  /// False if the peer has no whole message waiting.
  bool unload(int peer);
  void on_event(const Event& event);
  void on_hello(LinkId link, const PeerHello& hello);
  /// There is no `peer` until the link's hello has been accepted, and none for a link that speaks for a whole node.
  void on_message(LinkId link, std::optional<int> peer, ProfToHead& message);
  void on_agent(int peer, const FromAgent& from);
  void on_upload(int peer, Upload upload);
  void on_record(int peer, ReportRecord record);
  /// The job is making progress, so the head stays. Returns the time.
  Instant note_activity();
  void refuse(LinkId link, const std::string& reason);
  /// Without stopping the job. True if this job is ending, so that the newcomer may be the next one's.
  bool turn_away(LinkId link, const std::string& reason);
  void on_misfit(LinkId link, const PeerHello& hello, const std::string& conflict);
  void start();
  void expect_ranks_of(int peer);
  void start_peer(int peer);
  void lose(int peer, const std::string& how);
  void run_timers();
  void review_soon();
  /// Tells the peers which of their results are on disk.
  void confirm_results();
  void decide_next_run();
  void say_farewells();
  void deliver_decisions();
  void deliver(int peer, JobUpdate update);
  void send_to(int remote_peer, const HeadToProf& message);

  Settings settings_;
  Rendezvous meeting_;
  std::optional<int> ranks_;
  SecureResults secure_results_;
  JoinValidator admission_;
  Head head_;
  int64_t epoch_ns_;
  Phase phase_ = Phase::kGathering;
  std::vector<Peer> peers_;
  std::unordered_map<LinkId, int> peer_of_link_;
  UploadReceiver freight_;
  std::set<int> unconfirmed_;  ///< The peers that have sent records since the last confirmation began.
  std::vector<std::pair<int, uint64_t>> confirming_;  ///< Peers and their records, of which `confirmed_` will tell.
  std::shared_future<bool> confirmed_;
  std::deque<Incoming> inbox_;
  HeartbeatClock pulse_;
  Instant phase_deadline_;
  std::string refusal_;
  int refused_ = 0;
  bool degraded_ = false;
  bool erred_ = false;
  bool warned_of_twin_ = false;
  /// When to look next at which peers are done, which takes as long as there are peers.
  Instant review_at_ = Instant::max();
  bool busy_ = false;  ///< The last round took events, and what follows from them may be waiting.
  std::vector<std::pair<LinkId, std::string>> last_words_;
};

}  // namespace prof
