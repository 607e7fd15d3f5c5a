#pragma once

#include "injection/replay/selected_launch.h"
#include "passes/replay_choice.h"

namespace prof {

/// Decides which selected launches get a result. Usually that is each one, until -c is reached. Under the plain command
/// each piece of work gets one, and launches outside the job's step get only a limited time. Any thread may use it.
class ResultPolicy {
 public:
  ResultPolicy(const Settings& settings, LaunchSelector& selector) : settings_(settings), selector_(selector) {}

  /// True if the settings ask for one result for each piece of work, and a result takes several passes.
  bool is_once_per_work() const { return once_per_work_; }
  /// Finds out from a context's counters whether a result takes several passes. The caller holds the MeasureSlot.
  void learn_passes(Context& context);

  bool wants_new_result(const SelectedLaunch& selected);
  /// True if the launch's work needs no more gates on any rank.
  bool runs_free(const SelectedLaunch& selected);
  /// Returns the rule by which a batch that begins at the launch treats work that has no open result.
  std::function<PassScheduler::Use(WorkKey)> use_in_batch(const SelectedLaunch& selected);

  /// False if the launch lies outside the step, and the time for such launches is used up.
  bool has_time_for(const SelectedLaunch& selected);
  void spend(Duration time);

 private:
  const Settings& settings_;
  LaunchSelector& selector_;
  std::atomic<bool> once_per_work_ = false;
  Mutex mutex_{LockLevel::kLeaf};
  StartupBudget budget_{Clock::now()};
};

}  // namespace prof
