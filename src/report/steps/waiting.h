#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "report/steps/meetings.h"

namespace prof {

/// The waiting that began with one rank. Each amount is a share of the waiting rank's time, summed over such ranks.
struct Blame {
  struct Direct {
    double compute = 0;  ///< The late rank's longer compute can explain this much, and its longer idle time that much.
    double idle = 0;
  };

  double traced = 0;
  double passed_on = 0;                ///< In this part, a rank waited for another that had itself been waiting.
  std::map<uint32_t, Direct> waiters;  ///< These ranks, by their index, waited for this one itself.
  std::map<uint32_t, double> late_at;  ///< It was late for these, by their index in its RankSteps::works.
};

/// A kernel that had nothing to do but wait for a late one.
struct Holdup {
  uint32_t exchange = 0;
  Attendee late;
  int64_t ended_ns = 0;
};

struct Waiting {
  std::vector<std::vector<Holdup>> holdups;  ///< These go by rank, and then by `exchange`.
  std::vector<Blame> blame;                  ///< This has an entry for each rank.
  double total = 0;
  uint64_t exchanges = 0;  ///< This many kernels communicated in the steady steps, and `matched` of them found a peer.
  uint64_t matched = 0;
  uint64_t lacking_peers = 0;  ///< Of those, this many had further peers, which the trace lacks.

  /// Says whether some of the collectives' ranks were not traced at all. A few collectives lack a peer even if all
  /// were, as the ranks' traces do not begin and end at quite the same call.
  bool lacks_ranks() const { return 4 * lacking_peers > matched; }
};

/// Works out how long each collective waited for its last rank, and follows each wait to where it began. It sets
/// StepTimes::waiting and WorkTimes::transfer.
///
/// Two ranks left their previous meeting together. So if one is late now, it has since computed, idled or waited for a
/// third rank longer than the other has. The wait is shared out in proportion to these three differences, and the third
/// part goes on to the ranks that it waited for.
Waiting follow_waiting(std::span<RankSteps> ranks);

/// Shares of the time on the critical path: the chain of work in which each part had to wait for the one before.
struct CriticalShare {
  double compute = 0;
  double idle = 0;
};

/// Returns how much of the steady steps' critical path is these ranks' compute and idle time. A delay off that path,
/// such as one that ends within a pipeline's bubble, makes no step longer, even if some ranks wait for it.
CriticalShare critical_share(std::span<const RankSteps> ranks, const Waiting& waiting, const std::set<size_t>& accused);

}  // namespace prof
