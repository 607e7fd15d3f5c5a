#pragma once

#include <deque>
#include <forward_list>
#include <span>
#include <utility>

#include "lockstep/gates/barriers.h"
#include "lockstep/gates/counter_arbiter.h"
#include "lockstep/gates/gate_sequence.h"
#include "lockstep/gates/groups.h"
#include "protocol/notice.h"

// A gate holds a launch until every rank of its group has reached the same launch, and then gives all of them one plan.
//
//   rank 0 --GateArrival--> |  held                  | --Release--> start barrier, launch, exit barrier
//   rank 1 ------GateArrival--> |  held              | --Release--> start barrier, launch, exit barrier
//   rank 2 ----------------------------GateArrival-->| --Release--> start barrier, launch, exit barrier
//
// - Launches are paired by counting them: see GateSequence.
// - Every ticket is answered exactly once, unless its rank has left, and every closed gate has a deadline.
// - A gate opens early when the ranks that it lacks have left, have timed out, or are stuck at other gates.
// - A firm gate knows that its group will come, so it waits long and warns. A soft gate waits briefly and quietly.
// - The Coordinator has no clock, thread or socket. It is told what happens and when, and answers with messages.
namespace prof {

/// Job-wide scans are O(ranks). Above kSmallJob ranks they run at most once per kLargeJobDelay.
inline constexpr size_t kSmallJob = 64;
inline constexpr Duration kLargeJobDelay = std::chrono::milliseconds(10);

class Coordinator {
 public:
  struct Timeouts {
    Duration firm = std::chrono::seconds(60);
    Duration soft = std::chrono::seconds(2);
    Duration handover = std::chrono::seconds(5);  ///< A gate waits this long for a context to yield the counters.
    /// A firm gate waits up to this much longer for a rank that its own agent is delaying.
    Duration for_busy_rank{};
  };

  struct Output {
    Barriers::Output messages;
    std::vector<Notice> notices;
  };

  /// Holds what sets one rank's arrival apart from those of the others on its node.
  struct ArrivingRank {
    MemberId id = 0;
    uint64_t ticket = 0;  ///< It is 0 if the launch has gone ahead, and only has to be counted.
    CounterArbiter::Device device = 0;
    uint32_t context = 0;
    uint64_t launches = 1;       ///< Only a LaunchCount stands for more than one.
    bool before_window = false;  ///< This is LaunchCount::before_window.

    CounterArbiter::ContextId context_id() const { return {id, context}; }
  };
  using Callers = std::span<const ArrivingRank>;

  /// Names the ranks that a released kernel may wait for. Only that tells a kernel which cannot end from a slow one.
  struct Partners {
    std::string kernel;
    std::vector<MemberId> launched;  ///< These were released with it. They are in ascending order.
    std::vector<MemberId> departed;  ///< These had left without making their launch.
    bool are_all = false;            ///< The kernel's group is known, and has no others.
  };

  /// With `insists_on_replay`, the user is warned of each kernel that falls back from kernel replay.
  explicit Coordinator(Timeouts timeouts, bool insists_on_replay = false)
      : timeouts_(capped(timeouts)), insists_on_replay_(insists_on_replay) {}

  void join(MemberId id, std::string host, Instant now);
  /// Makes a rank of a helper, or the reverse.
  void set_role(MemberId id, bool is_rank, Instant now);
  /// Messages call the member by its rank number or, if that is only a guess, by its `pid`.
  void set_name(MemberId id, int rank, std::optional<int> pid) {
    members_.at(id).rank = rank;
    members_.at(id).pid = pid;
  }
  int rank_of(MemberId id) const { return members_.contains(id) ? members_.at(id).rank : id; }
  /// Returns a text such as "ranks 0-3" or "process 4711".
  std::string name(const std::vector<MemberId>& ids) const;
  /// Every rank has joined, or is no longer expected. No gate opens before this.
  void end_start_up(Instant now);
  /// The member's agent has exited or been lost.
  void leave(MemberId id, Instant now);
  /// The process of a member that has left is gone too.
  void note_ended(MemberId id);
  /// Lets the members' launches go unmeasured, and never waits for them again. They keep the counters until they yield.
  void stop_gating(const std::set<MemberId>& ids, Instant now);
  /// Forgets all launches and turns, for the next capture. It keeps the members and their groups. No gate may be
  /// closed.
  void restart(Timeouts timeouts);

  CounterArbiter::Device device_number(const std::string& uuid) { return arbiter_.number(uuid); }
  /// Takes an arrival that all the callers have sent alike.
  void arrive(Callers callers, const Arrival& arrival, Instant now);
  void handle(MemberId id, const Arrival& arrival, Instant now);
  void handle(MemberId id, const Yielded& yielded, Instant now);
  void handle(MemberId id, const CommunicatorJoined& joined, Instant now);
  void handle(MemberId id, const MemoryChange& change, Instant now);
  /// The member is being delayed by its own agent. Soft gates do not count that time against it.
  void note_busy(MemberId id, Instant now) { members_.at(id).busy_at = now; }

  void tick(Instant now);
  /// Returns Instant::max() if nothing waits.
  Instant next_deadline() const;
  /// Says since when a gate has been waiting for start-up to end.
  std::optional<Instant> held_since() const;
  /// Returns the kernel of the member's latest gate, or an empty name if it has reached none.
  const std::string& last_kernel(MemberId id) const { return members_.at(id).last_kernel; }
  /// Finds a rank whose process has ended, and without whose launch the member's kernel cannot end. Leaving is not
  /// enough: a rank that is no longer profiled still launches its kernels.
  std::optional<MemberId> abandoned_by(MemberId id, const std::string& kernel) const;
  /// Returns the partners of the member's oldest launch of that kernel which may still be running, or null.
  const Partners* partners_of(MemberId id, const std::string& kernel) const;

  Output take_output() { return std::exchange(output_, {}); }

 private:
  /// A member that let a wait run out is not waited for again, at gates of that kind, until it turns up at one.
  enum class Overdue { kNone, kSoft, kFirm };

  struct Member {
    std::string host;
    int rank = 0;
    std::optional<int> pid;
    bool is_rank = false;
    bool present = true;
    bool ended = false;
    /// The member has made these communicating launches since its GPU was last seen idle.
    std::vector<std::shared_ptr<const Partners>> launches;
    Overdue overdue = Overdue::kNone;
    Instant busy_at;
    int gates = 0;          ///< This many gates hold the member.
    uint64_t stuck_in = 0;  ///< This round of `open_stuck_gates` was the last to find it held at a stuck gate.
    std::string last_kernel;
    uint64_t generation = 0;
  };

  /// Two ranks exchange NCCL sends and receives. The nth launch of one that names the other pairs with the other's nth.
  struct Pair {
    GateKey key;
    MemberId caller = 0;
    Group peer;  ///< Names the caller's peer, and no other.
    Groups::Resolved group;
  };

  struct Waiter : ArrivingRank {
    Member* member = nullptr;
    const GateArrival* arrival = nullptr;
    bool asked_to_yield = false;
    bool collects = false;

    bool measures() const { return arrival->intent != Intent::kSyncOnly; }
  };

  struct Gate {
    GateKey key;
    /// A gate for sends and receives holds all ranks that these connect, and has the first one's key.
    std::vector<Pair> pairs;
    std::optional<uint64_t> generation;  ///< If this is set, only processes of that generation are in the sequence.
    std::vector<Waiter> waiters;
    std::forward_list<GateArrival> arrivals;  ///< Waiters whose arrivals are alike point to the same one of these.
    PendingRanks missing;
    std::vector<MemberId> departed;  ///< These members of the group left before reaching the gate.
    size_t group_size = 0;
    bool firm = false;
    bool exact = true;  ///< Groups::Resolved explains this flag, `guessed` and `unannounced`.
    bool guessed = false;
    bool unannounced = false;
    bool uncounted = false;  ///< The next `settle` has to find out who is missing.
    Instant since;
    std::optional<Instant> handover_until;
    uint64_t replay = 0;  ///< If this is set, the gate is a step of that replay.

    const GateArrival& first() const { return *waiters.front().arrival; }
    bool waiting() const { return !missing.empty() || unannounced || uncounted; }
    /// True if some rank has made the launch outside the window of --delay and --duration.
    bool is_outside_window() const {
      return key.is_before_window() || any(&GateArrival::after_window) ||
             std::ranges::any_of(pairs, [](const Pair& pair) { return pair.key.is_before_window(); });
    }
    void take_waiters(Gate& other) {
      waiters.insert(waiters.end(), other.waiters.begin(), other.waiters.end());
      arrivals.splice_after(arrivals.before_begin(), other.arrivals);
    }
    /// Returns the waiters' ids in ascending order.
    std::vector<MemberId> held(bool only_collectors = false) const;
    template <class Test>
    bool any(Test test) const {
      return std::ranges::any_of(waiters, [&](const Waiter& waiter) { return std::invoke(test, *waiter.arrival); });
    }
    template <class Visit>
    void for_each_sequence(Visit visit) const {
      if (pairs.empty()) visit(*key.sequence);
      for (const Pair& pair : pairs) visit(*pair.key.sequence);
    }
  };

  /// A launch into peer memory waits here until the memory's owner and the number of ranks are known. Its sequence
  /// depends on both, so two ranks could otherwise count one launch in different sequences.
  struct Unplaced {
    ArrivingRank caller;
    GateArrival arrival;
    Instant since;
  };

  using Wanting = std::map<CounterArbiter::Device, std::vector<CounterArbiter::ContextId>>;
  using Gates = std::map<GateKey, Gate>;

  static Timeouts capped(Timeouts timeouts) {
    timeouts.soft = std::min(timeouts.soft, timeouts.firm);
    return timeouts;
  }

  // coordinator.cpp
  void note_interaction(MemberId id) {
    if (members_.at(id).is_rank && members_.at(id).generation == generation_) generation_has_interacted_ = true;
  }
  /// Takes the members out of all gates, and returns the tickets that they were waiting on.
  std::vector<std::pair<MemberId, uint64_t>> drop_waiters(const std::set<MemberId>& ids);
  Gates::iterator erase(Gates::iterator gate);
  /// Opens every gate that can open. With `recount`, it first finds out anew whom each one waits for.
  void settle(Instant now, bool recount = false);
  void settle_soon(Instant now);
  /// Opens one gate that has changed, if it can open, in a time that does not grow with the job.
  void settle(Gates::iterator gate, Instant now);
  /// A replay step need not wait for start-up, as a rank that is not gated may replay before the others have started.
  bool may_open(const Gate& gate) const { return started_up_ || gate.replay != 0; }

  // coordinator_arrivals.cpp
  void note_presence(Callers callers, const std::string& kernel);
  void arrive_at_launch(Callers callers, const GateArrival& arrival, Instant now);
  void arrive_singly(const ArrivingRank& caller, const GateArrival& arrival, Instant now);
  void hold(Gate& gate, Callers callers, const GateArrival& arrival);
  void place_arrivals(Instant now);
  /// Counts the launches of the leading callers that are at one gate, and removes those callers. Returns the gate, if
  /// it is closed.
  Gates::iterator count_launches(Callers& callers, const GateArrival& arrival, Instant now);
  Gates::iterator count_launch(const ArrivingRank& caller, const GateArrival& arrival, Instant now);
  /// Returns the gate that the member's next launch would reach.
  GateKey next_launch(MemberId id, const std::string& group, const GateArrival& arrival);
  /// A launch on a communicator needs no generation, as the communicator tells one program from the next.
  std::optional<uint64_t> generation_of(MemberId id, const GateArrival& arrival) const {
    return groups_.knows(arrival.group.communicator) ? std::nullopt : std::optional(members_.at(id).generation);
  }
  /// Counts all but the last of the launches that a LaunchCount stands for.
  void skip_earlier(const ArrivingRank& caller, const std::string& group, const GateArrival& arrival);

  // coordinator_peers.cpp
  void arrive_with_peers(const ArrivingRank& caller, const GateArrival& arrival, Instant now);
  Gates::iterator merge(Gates::iterator one, Gates::iterator other);
  /// Returns the group of a gate with pairs, and those in it who have yet to make their launch.
  std::pair<Groups::Resolved, std::vector<MemberId>> resolve_pairs(Gate& gate) const;
  /// If some of the stuck gates are those of a ring of peer-memory launches, makes one gate of them.
  bool connect_ring(const std::vector<Gate*>& stuck, Instant now);

  // coordinator_waiting.cpp
  void count_missing(Gate& gate);
  bool open_stuck_gates(Instant now);
  /// Stops waiting for the missing ranks, here and at later gates of the sequence until they catch up. Returns them.
  std::vector<MemberId> stop_waiting(Gate& gate, bool timed_out);
  void time_out(Gate& gate);
  bool waits_firmly(const Gate& gate) const;
  Instant deadline(const Gate& gate) const;
  Barriers::BusyAt busy_times() const {
    return [this](MemberId id) { return members_.at(id).busy_at; };
  }
  void warn_once(Gate& gate, const std::string& cause);
  std::string describe_gate(const Gate& gate) const;
  std::string describe_whereabouts(const std::vector<MemberId>& ids) const;

  // coordinator_release.cpp
  /// Returns false if the gate has to stay closed until a context has yielded the counters.
  bool release(Gate& gate, Instant now);
  /// Marks the waiters that have the counters and want them, and returns who wants those of the other devices.
  Wanting find_contests(Gate& gate, bool open) const;
  bool await_handover(Gate& gate, const Wanting& wanting, Instant now);
  void ask_to_yield(CounterArbiter::ContextId holder, uint64_t ticket = 0);
  void note_partners(const Gate& gate);
  void plan_timing(const Gate& gate, Release& plan, Instant now);
  std::string describe_opening(const Gate& gate, Instant now) const;

  // coordinator_replays.cpp
  void arrive_at_step(Callers callers, const ReplayStep& step, Instant now);
  bool is_in_replay(uint64_t replay, MemberId id) const {
    return replays_.contains(replay) && std::ranges::binary_search(replays_.at(replay), id);
  }
  /// Fills in the plan's replay or its obstacle.
  void plan_replay(const Gate& gate, Release& plan);
  void begin_replay(const Gate& gate, Release& plan);
  void continue_replay(const Gate& gate, Release& plan);
  std::string obstacle_among(std::span<const Waiter> waiters) const;

  Timeouts timeouts_;
  bool insists_on_replay_;
  std::set<std::string> fallbacks_;  ///< The user has been warned that these kernels fall back from replay.
  bool started_up_ = false;
  bool awaits_handover_ = false;
  std::optional<Instant> settle_at_;
  bool needs_recount_ = false;
  int late_counts_ = 0;  ///< Large groups have been counted this often for latecomers since the last `settle`.
  uint64_t stuck_round_ = 0;
  std::vector<MemberId> ranks_;  ///< They are in ascending order.
  uint64_t next_gate_id_ = 0;
  int64_t last_release_id_ = 0;
  std::unordered_map<MemberId, Member> members_;
  /// Holds the sequence of each generation, group and kernel.
  std::map<std::tuple<uint64_t, std::string, std::string>, std::shared_ptr<GateSequence>, std::less<>> sequences_;
  uint64_t last_sequence_ = 0;
  Gates gates_;                              ///< Only closed gates are kept.
  std::map<GateKey, GateKey> gate_of_pair_;  ///< Gives the closed gate that each pair belongs to.
  /// Counts the programs that the job's ranks have run in turn, or their restarts. Launches pair only within one.
  uint64_t generation_ = 0;
  bool generation_has_interacted_ = false;  ///< Its processes have shared a gate, a communicator or memory.
  /// Lists the members that left while a gate held them, so that their launch was counted but never made.
  std::map<GateKey, std::vector<MemberId>> dropped_;
  std::deque<Unplaced> unplaced_;
  Groups groups_;
  CounterArbiter arbiter_;
  std::map<uint64_t, std::vector<MemberId>> replays_;  ///< Lists the ranks of each replay, in ascending order.
  uint64_t last_replay_ = 0;
  Barriers barriers_{timeouts_.soft, timeouts_.firm};
  Output output_;
};

}  // namespace prof
