#pragma once

#include <set>
#include <unordered_map>
#include <variant>

#include "lockstep/gates/coordinator.h"
#include "lockstep/job/rank_numbers.h"
#include "lockstep/job/rank_table.h"
#include "lockstep/job/top_vote.h"
#include "protocol/message.h"

namespace prof {

/// Decides about a running job's agents: their ranks, their gates, and when profiling or the job ends.
/// Like the Coordinator inside it, it has no clock or socket.
class Head {
 public:
  static constexpr int kEveryPeer = -1;
  static constexpr int kOwnPeer = 0;  ///< The head's own `prof` is this peer, and gets the notices.

  struct ToPeer {
    int peer = 0;
    JobUpdate message;
  };
  struct ToNode {
    uint64_t link = 0;
    NodeRelease message;
  };
  using Output = std::vector<std::variant<ToPeer, ToNode>>;

  explicit Head(const Settings& settings);

  /// `ranks` overrides how many ranks the peer is expected to bring.
  void add_peer(int peer, const PeerHello& hello, std::optional<int> ranks) {
    rank_table_.add_peer(peer, hello.host, hello.rank, ranks);
    has_launcher_ = has_launcher_ || hello.has_launcher;
  }
  /// The peer's `prof` has finished or, if `loss` says how, been lost. Its agents go with it.
  void close_peer(int peer, const std::string& loss, Instant now);
  /// The peer's program has failed or been interrupted. Call this before `close_peer`.
  void note_failure(int peer) {
    const std::vector<int>& ranks = rank_table_.ranks_of(peer);
    failed_.insert(ranks.begin(), ranks.end());
  }
  /// The job starts although a `prof` is missing. Where ranks are started by hand, its rank is probably missing too,
  /// and the program will hang in its own start-up; so the job is ended unless it launches a kernel within the
  /// communicator timeout.
  void start_short(Instant now) { launch_deadline_ = now + from_seconds(settings_.communicator_timeout_s); }
  void handle(int peer, const FromAgent& from, Instant now);
  void handle(int peer, const ProcessGone& gone, Instant now);
  /// `link` is not 0, and is the same for all of one node's messages.
  void handle(uint64_t link, NodeArrival merged, Instant now);

  /// Call it at `next_deadline`, and a few times a second.
  void tick(Instant now);
  std::optional<Instant> next_deadline() const;
  bool degraded() const { return degraded_; }
  std::optional<int> failed_rank() const {
    return failed_.empty() ? std::nullopt : std::optional(coordinator_.rank_of(*failed_.begin()));
  }
  /// This head stands in for another, which left with `ack` or, if there is none, was lost.
  void stand_in_for(const std::optional<JobDoneAck>& ack) {
    prof_lost_ = !ack;
    if (const auto rank = ack.value_or(JobDoneAck{}).failed_rank) failed_.insert(*rank);
  }

  // A job on standby is gated only during a capture, and its EndJob ends only that.
  const std::map<AgentAddress, RankTable::Entry>& agents() const { return rank_table_.entries(); }
  /// Names the ranks that have not started CUDA, or returns an empty text.
  std::string describe_absent() const { return rank_table_.complete() ? "" : rank_table_.describe_absent(); }
  /// Profiles these agents as if the job began now.
  void begin_capture(const Settings& settings, const std::set<AgentAddress>& agents, Instant now);
  /// Lets the agent's launches go, and expects no more results of it.
  void leave_capture(AgentAddress address, Instant now);
  void end_capture(Instant now);

  Output take_output() {
    forward_decisions();
    return std::exchange(output_, {});
  }

 private:
  /// Remembers the callers of a node's last NodeArrival, and their entries at that version of the rank table.
  struct Node {
    std::vector<NodeArrival::Caller> callers;
    std::vector<std::pair<RankTable::Entry*, Coordinator::ArrivingRank>> known;
    std::optional<uint64_t> version;
  };

  void admit_agent(AgentAddress address, const Hello& hello, Instant now);
  void join_communicator(RankTable::Entry& entry, const CommunicatorJoined& joined, Instant now);
  void set_role(RankTable::Entry& entry, bool is_rank, Instant now);
  /// Tells the `prof`s of the rank numbers that are new or have changed.
  void assign_ranks(Instant now);
  void identify_callers(uint64_t link, Node& node);
  /// Releases an agent that is no longer gated at once, and then returns false.
  bool admit_to_gate(const RankTable::Entry& entry, uint64_t ticket);
  void note_arrival(RankTable::Entry& entry, const Arrival& arrival, Instant now);
  /// With no `gone`, the agent's `prof` has left, and the process itself may still run.
  void remove(RankTable::Entry& entry, const std::optional<ProcessGone>& gone, Instant now);
  /// Finds a rank that has gone, and that the entry's kernel has by now waited too long for.
  std::optional<MemberId> find_gone_partner(const RankTable::Entry& entry, const RunningKernel& running) const;
  void watch(const RankTable::Entry& entry, const Heartbeat& beat, Instant now);
  /// Sees whether rank numbers have changed, whether start-up has ended, and whether profiling has.
  void review(Instant now);
  void review_results(Instant now);
  void take_tally(RankTable::Entry& entry, const RankCosts& tally, Instant now);
  /// Under --top, tells the agents what to measure once all ranks have sent their tallies, or have had their time.
  void review_tallies(Instant now);
  double first_gate_timeout_s() const {
    return std::min(settings_.lockstep_timeout_s, settings_.communicator_timeout_s);
  }
  Instant start_up_deadline() const;
  void check_start_up(Instant now);
  void end_start_up(Instant now);
  void tell(Notice::Level level, std::string text) {
    degraded_ = degraded_ || level == Notice::Level::kDegraded;
    output_.emplace_back(ToPeer{kOwnPeer, Notice{level, std::move(text)}});
  }
  void end_job(std::string reason);
  std::string describe(const RankTable::Entry& entry) const;
  void send(AgentAddress to, decltype(ToAgent::message) message) {
    output_.emplace_back(ToPeer{to.peer, ToAgent{to.process, std::move(message)}});
  }
  void forward_decisions();
  void forward_to_node(const RankTable::Entry& entry, Release release);

  Settings settings_;  ///< On standby, these are the latest capture's once there has been one.
  bool is_standby_ = settings_.is_standby();
  RankTable rank_table_;
  RankNumbers numbers_;
  Coordinator coordinator_;
  TopVote top_vote_{settings_.top};
  std::optional<TopChoice> top_choice_;
  std::unordered_map<uint64_t, Node> nodes_;
  Output output_;
  bool started_up_ = false;
  std::optional<Instant> review_at_;
  std::set<int> lost_;    ///< These ranks ended with no AgentExit, as even a healthy worker does by _exit.
  std::set<int> failed_;  ///< These ranks are known to have failed or been interrupted.
  bool has_launcher_ = false;
  bool prof_lost_ = false;
  std::optional<Instant> kill_at_;
  bool launched_ = false;
  std::optional<Instant> first_joined_at_;
  bool warned_of_start_up_ = false;
  Instant launch_deadline_ = Instant::max();
  bool degraded_ = false;
  bool ending_ = settings_.is_standby();  ///< EndJob has been said, or there is no capture for it to end.
};

}  // namespace prof
