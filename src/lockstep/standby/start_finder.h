#pragma once

#include <map>
#include <set>

#include "base/clock.h"
#include "lockstep/job/rank_table.h"
#include "lockstep/standby/call_tally.h"

namespace prof {

/// Brings the ranks of a running job to one place, at which a capture can begin as if the job began there. It has no
/// clock or socket.
///
/// Each rank holds its next NCCL launch. One that has made fewer calls than a peer is told to go on until it has caught
/// up, which may put it ahead on another communicator, so that others have to follow. Once nobody is behind, every call
/// has been made by all its ranks or by none, and gates that count from there pair the right launches.
///
/// Ranks that make no NCCL calls are brought to the same launch of one kernel, the anchor.
class StartFinder {
 public:
  struct Rules {
    Duration longest_hold{};
    Duration idle_after{};  ///< A rank that has launched nothing for this long is not waited for, unless it is behind.
    /// The program has marked the place with cudaProfilerStart, so no anchor is needed.
    bool is_marked = false;
    /// The capture has gates. Without any, a rank that is behind may begin at its cudaProfilerStart all the same.
    bool is_gated = true;
  };
  struct Outcome {
    /// The time has run out before these had reached the place. If there are any, launches cannot be paired.
    std::vector<AgentAddress> missing;
    bool is_staggered = false;  ///< See BeginCapture.
  };

  StartFinder(const std::set<AgentAddress>& ranks, Rules rules);

  void add(AgentAddress from, StartReport report, Instant now);
  void remove(AgentAddress rank) { ranks_.erase(rank); }
  /// Returns an outcome once the search is over. Until then it may leave orders to take.
  std::optional<Outcome> review(Instant now);
  std::vector<std::pair<AgentAddress, StartOrder>> take_orders() { return std::exchange(orders_, {}); }
  /// Says since when the job has been held up.
  std::optional<Instant> first_hold() const { return first_hold_; }

 private:
  struct Rank {
    std::optional<StartReport> report;
    Instant reported_at;
    bool needs_anchor = false;

    StartReport::Hold hold() const { return report ? report->hold : StartReport::Hold::kNone; }
  };

  /// Picks the kernel whose counts differ least between the ranks, as that one is likeliest to have equal counts at
  /// equal places. Call it once all ranks have reported.
  void choose_anchor();
  bool is_idle(const Rank& rank, Instant now) const;

  Rules rules_;
  std::map<AgentAddress, Rank> ranks_;
  CallTally tally_;
  bool has_chosen_anchor_ = false;
  std::optional<KernelCount> anchor_;
  std::optional<Instant> first_hold_;
  std::vector<std::pair<AgentAddress, StartOrder>> orders_;
};

}  // namespace prof
