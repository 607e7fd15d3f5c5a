#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "lockstep/gates/pending_ranks.h"
#include "protocol/agent.h"

namespace prof {

/// Names an agent by its `prof`, and by the number that this `prof` gave it.
struct AgentAddress {
  int peer = 0;
  uint64_t process = 0;

  auto operator<=>(const AgentAddress&) const = default;
};

/// Admits processes as ranks or as helpers, and knows whether all ranks have come. RankNumbers may correct it later.
/// Any process that starts CUDA loads the agent, so a rank's own child turns up under the rank's number too.
class RankTable {
 public:
  struct Entry {
    MemberId id = 0;
    Process process;
    AgentAddress address;
    std::optional<int> claim;  ///< The process's variables give it this rank.
    std::string launcher_id;
    bool is_worker = false;
    bool is_rank = false;
    bool is_certain = false;  ///< The number in `process` is no guess.
    RankSource source = RankSource::kLauncher;
    bool was_in_doubt = false;  ///< Its number has been a guess, so --ranks may have begun to leave it out only later.
    uint64_t node = 0;  ///< The link on which its node's arrivals come merged, and its releases go back. 0 is none.
    bool finished = false;
    bool has_tallied = false;
    bool stopped = false;
    bool exited = false;
    /// Says whether --ranks or --devices has left out all its launches so far. It is unset before the first.
    std::optional<bool> sync_only;

    /// Says whether the agent will bring no more results.
    bool over() const { return finished || exited || sync_only.value_or(false); }
    bool is_gated() const { return !exited && !stopped; }
  };

  /// `rank` is the `prof`'s own, from its launcher. `ranks` overrides how many it is expected to bring.
  void add_peer(int peer, std::string host, std::optional<int> rank, std::optional<int> ranks);
  /// Returns the ranks that the peer has brought so far.
  const std::vector<int>& ranks_of(int peer) const { return peers_.at(peer).joined; }
  /// The peer will bring no more ranks.
  void close_peer(int peer) {
    peers_.at(peer).closed = true;
    count(peer);
  }

  /// Sets `conflict` to the holder if the process claims the rank of another `prof`'s process.
  Entry& admit(AgentAddress address, const Hello& hello, std::optional<Process>& conflict);
  /// Notes that a helper is a rank after all, so that its successor can take its place at the gates.
  void promote(const Entry& entry) { peers_.at(entry.address.peer).promoted.insert(entry.id); }
  /// Returns the rank that the launcher gave the peer's `prof`, or else the peer's index.
  int place_of(int peer) const { return peers_.at(peer).rank.value_or(peer); }
  void remove(AgentAddress address) {
    by_id_.erase(entries_.at(address).id);
    entries_.erase(address);
    ++version_;
  }
  Entry* find(AgentAddress address) {
    const auto found = entries_.find(address);
    return found == entries_.end() ? nullptr : &found->second;
  }
  const Entry* find(MemberId id) const {
    const auto found = by_id_.find(id);
    return found == by_id_.end() ? nullptr : found->second;
  }
  const std::map<AgentAddress, Entry>& entries() const { return entries_; }
  /// What `find` has returned stays valid for as long as this number stays the same.
  uint64_t version() const { return version_; }

  bool complete() const { return lacking_.empty() || (world_size_ > 0 && std::ssize(peer_of_rank_) >= world_size_); }
  bool expects_one_process() const { return peers_.size() == 1 && peers_.begin()->second.expected <= 1; }
  std::string describe_absent() const;

 private:
  struct Peer {
    std::string host;
    std::optional<int> rank;
    std::optional<int> expected;
    bool fixed = false;
    bool closed = false;
    bool has_guesses = false;  ///< Some of its processes' ids are not their rank numbers.
    std::vector<MemberId> joined;
    std::set<MemberId> promoted;

    int lacking() const { return closed ? 0 : expected.value_or(1) - static_cast<int>(joined.size()); }
  };

  MemberId unused_id(MemberId id) const {
    while (peer_of_rank_.contains(id)) ++id;
    return id;
  }
  void count(int peer);
  void expect_siblings(Peer& peer, const Hello& hello);
  /// Returns the id of the peer's earlier process that a newcomer follows, or else a new one.
  MemberId choose_id(const Entry& newcomer, bool is_helper);

  std::map<int, Peer> peers_;
  std::set<int> lacking_;  ///< These peers have ranks yet to come.
  std::map<AgentAddress, Entry> entries_;
  std::unordered_map<MemberId, const Entry*> by_id_;
  uint64_t version_ = 0;
  std::map<int, int> peer_of_rank_;  ///< Holds every rank that has ever joined.
  int world_size_ = 0;               ///< The ranks' own scripts say that there are this many.
  MemberId next_helper_ = kFirstHelper;
};

}  // namespace prof
