#pragma once

#include <optional>
#include <span>
#include <vector>

#include "report/steps/causes.h"
#include "report/steps/waiting.h"

namespace prof {

/// Processes that share a GPU take turns of a little over 2 ms.
inline constexpr double kTurnNs = 2.5e6;

/// Ranks that hold the others up in the same way and by about as much. Ranks go by their index.
struct StepFinding {
  std::vector<size_t> ranks;  ///< The worst comes first, and `comparison` is about that one.
  PeerComparison comparison;
  /// This estimates how much shorter a step would be without it. It is the least of the rank's extra time, the longest
  /// that one other rank waits for it because of that, and what the critical path can hold of it.
  double cost_ns = 0;
  std::optional<size_t> late_steps;  ///< It is late in only this many steps, and the cost is the mean over all.
  double share_of_waiting = 0;       ///< This share of all the job's waiting leads back to these ranks.
  double passed_on = 0;              ///< This share of that reached them through other ranks.
  std::vector<size_t> waiters;       ///< These wait for them directly.
  std::optional<uint32_t> late_at;   ///< This indexes the first rank's works.
};

/// The slowest rank changes from step to step, as when batches differ in size.
struct MovingDelay {
  double cost_ns = 0;
  bool is_compute = false;
  size_t ranks = 0;  ///< This many have been the slowest.
};

/// A rank computes for longer than the others, and they idle for as long in place of waiting in a collective.
struct UnseenWait {
  size_t rank = 0;
  double more_compute_ns = 0;
};

struct Stragglers {
  std::vector<StepFinding> findings;  ///< The most costly comes first.
  std::optional<MovingDelay> moving;
  std::optional<UnseenWait> unseen;
  double least_ns = 0;  ///< No rank is accused of less than this for a step.
};

/// Accuses a rank only if it needs longer than the others for its own part of a step, beyond chance, and if others wait
/// for it because of that. Waiting alone proves nothing, as an even pipeline has its bubbles too.
///
/// `most_on_a_gpu` ranks take turns on one GPU, which delays each by chance. Every rank has to have a step.
Stragglers find_stragglers(std::span<const RankSteps> ranks, const Waiting& waiting, double job_step_ns,
                           size_t most_on_a_gpu);

}  // namespace prof
