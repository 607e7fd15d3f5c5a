#pragma once

#include <deque>
#include <forward_list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "base/clock.h"
#include "lockstep/gates/barriers.h"
#include "lockstep/gates/counter_arbiter.h"
#include "lockstep/gates/gate_sequence.h"
#include "lockstep/gates/groups.h"
#include "lockstep/gates/pending_ranks.h"
#include "lockstep/gates/replays.h"
#include "protocol/gate.h"
#include "protocol/notice.h"

namespace prof {

/// What takes as long as there are ranks, and is due after a message from each, a large job does once for many.
inline constexpr size_t kSmallJob = 64;
inline constexpr Duration kLargeJobDelay = std::chrono::milliseconds(10);

/// The gates of a job. It is told what happens and when, and answers with messages; it has no clock or socket.
class Coordinator {
 public:
  struct Timeouts {
    Duration firm = std::chrono::seconds(60);
    Duration soft = std::chrono::seconds(2);
    Duration handover = std::chrono::seconds(5);
  };

  struct Output {
    std::vector<std::pair<MemberId, Decision>> messages;
    std::vector<Notice> notices;
  };

  /// What sets one rank's arrival apart from those of the others on its node.
  struct ArrivingRank {
    MemberId id = 0;
    uint64_t ticket = 0;
    CounterArbiter::Device device = 0;
    uint32_t context = 0;
    uint64_t launches = 1;  ///< Only a LaunchCount stands for more than one.

    CounterArbiter::ContextId context_id() const { return {id, context}; }
  };

  /// The ranks that a released kernel may wait for.
  struct Partners {
    std::string kernel;
    std::vector<MemberId> launched;  ///< With it, in ascending order.
    std::vector<MemberId> departed;  ///< They had left without making their launch.
    bool are_all = false;            ///< Its group is known, and has no others.
  };

  /// With `insists_on_replay`, a launch that falls back from kernel replay is warned of.
  explicit Coordinator(Timeouts timeouts, bool insists_on_replay = false);

  void join(MemberId id, std::string host, Instant now);
  /// Every rank has joined, or is no longer expected. No gate opens before this.
  void end_start_up(Instant now);
  void leave(MemberId id, Instant now);
  /// The members have been told to stand down. Their launches go unmeasured and nobody waits for them again, but they
  /// keep the counters until they yield them.
  void stop_gating(const std::set<MemberId>& ids, Instant now);
  /// After `leave`, if the process itself is gone.
  void note_ended(MemberId id);

  CounterArbiter::Device device_number(const std::string& uuid) { return arbiter_.number(uuid); }
  /// Each has come with that arrival.
  void arrive(std::span<const ArrivingRank> callers, const Arrival& arrival, Instant now);
  void handle(MemberId id, const Arrival& arrival, Instant now);
  void handle(MemberId id, const Yielded& yielded, Instant now);
  void handle(MemberId id, const CommunicatorJoined& joined, Instant now);
  void handle(MemberId id, const MemoryChange& change, Instant now);
  /// The member is being delayed by its own agent. Soft gates do not count that time against it.
  void note_busy(MemberId id, Instant now);

  void tick(Instant now);
  std::optional<Instant> next_deadline() const;
  /// Since when a gate has been waiting for the roll call to end.
  std::optional<Instant> held_since() const;
  /// The kernel of the member's latest gate; empty if it has reached none.
  const std::string& last_kernel(MemberId id) const { return members_.at(id).last_kernel; }
  /// A rank whose process has ended, and without whose launch the member's kernel cannot end. Leaving alone is not
  /// enough: a rank that is no longer profiled still launches its kernels.
  std::optional<MemberId> abandoned_by(MemberId id, const std::string& kernel) const;
  /// Of the member's oldest launch of that kernel which may still be running. Null if it met no other rank.
  const Partners* partners_of(MemberId id, const std::string& kernel) const;

  Output take_output() { return std::exchange(output_, {}); }

 private:
  /// A member that let a wait run out is not waited for again, at gates of that kind, until it turns up at one.
  enum class Overdue { kNone, kSoft, kFirm };

  struct Member {
    std::string host;
    bool present = true;
    bool ended = false;
    std::vector<std::shared_ptr<const Partners>> launches;  ///< That communicate, since its GPU was last seen idle.
    Overdue overdue = Overdue::kNone;
    Instant busy_at;
    int gates = 0;          ///< That hold it.
    uint64_t stuck_in = 0;  ///< The last round of `open_stuck_gates` that found it held at such a gate.
    std::string last_kernel;
    uint64_t generation = 0;  ///< See `generation_`.
  };

  using GateKey = std::pair<std::string, uint64_t>;  ///< The sequence and the occurrence.

  /// Two ranks that exchange NCCL sends and receives. The nth launch of one that names the other meets the other's nth.
  struct Pair {
    GateKey key;
    std::shared_ptr<GateSequence> sequence;
    MemberId caller = 0;
    int comm_rank = 0;  ///< The other's rank in the communicator.
    Groups::Resolved group;
  };

  struct Waiter : ArrivingRank {
    Member* member = nullptr;
    const GateArrival* arrival = nullptr;
    bool asked_to_yield = false;
    bool collects = false;
  };

  struct Gate {
    std::shared_ptr<GateSequence> sequence;  ///< A step of a replay has one to itself.
    uint64_t occurrence = 0;
    /// Only for sends and receives, whose gate holds all the ranks that are connected through these. `sequence` and
    /// `occurrence` are then those of the first.
    std::vector<Pair> pairs;
    std::optional<uint64_t> generation;  ///< If set, only processes of that generation are in the sequence.
    std::vector<Waiter> waiters;
    std::forward_list<GateArrival> arrivals;  ///< Which they share.
    PendingRanks missing;
    std::vector<MemberId> departed;  ///< Of the group, and gone before reaching this gate.
    size_t group_size = 0;
    bool firm = false;
    bool exact = true;
    bool guessed = false;  ///< See Groups::Resolved.
    bool unannounced = false;
    bool uncounted = false;  ///< Who is missing is found at the next `settle`.
    Instant since;
    std::optional<Instant> handover_until;
    uint64_t replay = 0;  ///< If set, it is a step of that replay.

    const GateArrival& first() const { return *waiters.front().arrival; }
    bool waiting() const { return !missing.empty() || unannounced || uncounted; }
    /// Each sequence that the gate waits in.
    template <class Visit>
    void for_each_sequence(Visit visit) const {
      if (pairs.empty()) visit(*sequence);
      for (const Pair& pair : pairs) visit(*pair.sequence);
    }
  };

  /// A launch into peer memory. Its sequence depends on who owns that and on how many ranks there are, so it is not
  /// counted until both are known: otherwise two ranks could count one launch in different sequence.
  struct Unplaced {
    ArrivingRank caller;
    GateArrival arrival;
    Instant since;
  };

  using Wanting = std::map<CounterArbiter::Device, std::vector<CounterArbiter::ContextId>>;
  using Gates = std::map<GateKey, Gate>;

  void note_interaction(MemberId id);
  void note_presence(std::span<const ArrivingRank> callers, const std::string& kernel);
  void arrive_at_launch(std::span<const ArrivingRank> callers, const GateArrival& arrival, Instant now);
  void arrive_singly(const ArrivingRank& caller, const GateArrival& arrival, Instant now);
  /// Counts the launches of the first callers, as many as are at the same gate, and takes those off. Returns the gate,
  /// if it is closed.
  Gates::iterator count_launches(std::span<const ArrivingRank>& callers, const GateArrival& arrival, Instant now);
  Gates::iterator count_launch(const ArrivingRank& caller, const GateArrival& arrival, Instant now);
  /// The sequence that the member's launch counts in, and the occurrence that it would be.
  std::pair<GateKey, std::shared_ptr<GateSequence>> next_launch(MemberId id, const std::string& group,
                                                                const GateArrival& arrival);
  /// Nothing for a launch on a communicator, which itself tells one program's launches from the next one's.
  std::optional<uint64_t> generation_of(MemberId id, const GateArrival& arrival) const;
  /// Counts all but the last of the launches that an arrival with no ticket stands for.
  void skip_earlier(const ArrivingRank& caller, const std::string& group, const GateArrival& arrival);
  Gates::iterator erase(Gates::iterator gate);
  /// Stops waiting for the missing ranks, here and at later gates of the sequence until they catch up.
  std::vector<MemberId> stop_waiting(Gate& gate, bool timed_out);

  // Ranks that are connected through their peers: coordinator_peers.cpp.
  void arrive_with_peers(const ArrivingRank& caller, const GateArrival& arrival, Instant now);
  Gates::iterator merge(Gates::iterator one, Gates::iterator other);
  /// The group of a gate with pairs, and who in it has yet to make their launch.
  std::pair<Groups::Resolved, std::vector<MemberId>> resolve_pairs(Gate& gate) const;
  /// If some of the stuck gates are those of a ring of peer-memory launches, makes one gate of them.
  bool connect_ring(const std::vector<Gate*>& stuck, Instant now);

  void arrive_at_step(std::span<const ArrivingRank> callers, const ReplayStep& step, Instant now);
  /// Marks the waiters that have the counters and want them, and returns who wants those of the other devices.
  Wanting find_contests(Gate& gate, bool open) const;
  void note_partners(const Gate& gate);
  void plan_replay(const Gate& gate, Release& plan);
  void plan_timing(const Gate& gate, Release& plan, Instant now);
  Barriers::BusyAt busy_times() const;
  /// Returns the members and tickets that were waiting.
  std::vector<std::pair<MemberId, uint64_t>> drop_waiters(const std::set<MemberId>& ids);
  void place_arrivals(Instant now);
  void count_missing(Gate& gate);
  /// A rank that is not gated may replay before the others have started.
  bool is_running(const Gate& gate) const { return started_up_ || gate.replay != 0; }
  void recount(Instant now);
  void settle(Instant now);
  void settle_soon(Instant now);
  /// The same if only that gate has changed, in a time that does not grow with the job.
  void settle(Gates::iterator gate, Instant now);
  void hold(Gate& gate, std::span<const ArrivingRank> callers, const GateArrival& arrival);
  bool open_stuck_gates(Instant now);
  void time_out(Gate& gate);
  bool waits_firmly(const Gate& gate) const;
  Instant deadline(const Gate& gate) const;
  bool release(Gate& gate, Instant now);
  bool await_handover(Gate& gate, const Wanting& wanting, Instant now);
  void warn_once(Gate& gate, const std::string& cause);
  std::string describe_gate(const Gate& gate) const;
  std::string describe_whereabouts(const std::vector<MemberId>& ids) const;

  Timeouts timeouts_;
  bool insists_on_replay_;
  std::set<std::string> fallbacks_;  ///< Those that have been warned of.
  bool started_up_ = false;
  bool awaits_handover_ = false;
  std::optional<Instant> settle_at_;
  bool needs_recount_ = false;
  int late_counts_ = 0;  ///< Of large groups, since the last `settle`.
  uint64_t stuck_round_ = 0;
  std::vector<MemberId> ranks_;  ///< In ascending order.
  uint64_t next_gate_id_ = 0;
  std::unordered_map<MemberId, Member> members_;
  std::map<std::string, std::shared_ptr<GateSequence>> sequences_;
  Gates gates_;
  std::map<GateKey, GateKey> gate_of_pair_;  ///< The closed gate that each pair belongs to.
  /// Counts the programs that the job's ranks have run in turn, or their restarts. Launches pair only within one.
  uint64_t generation_ = 0;
  bool generation_has_interacted_ = false;  ///< Its processes have shared a gate, a communicator or memory.
  /// By sequence and occurrence: the members that left while a gate held them, so that their launch was counted but not
  /// made.
  std::map<std::pair<std::shared_ptr<GateSequence>, uint64_t>, std::vector<MemberId>> dropped_;
  std::deque<Unplaced> unplaced_;
  Groups groups_;
  CounterArbiter arbiter_;
  Replays replays_;
  Barriers barriers_;
  int64_t last_release_id_ = 0;
  Output output_;
};

}  // namespace prof
