#pragma once

#include "injection/launch/active_launch.h"
#include "injection/launch/arrival_timer.h"
#include "injection/launch/launch_trials.h"
#include "injection/launch/unheld_launches.h"

namespace prof {

/// Takes a launch through the filters and its gate to the counters. Any thread may use it.
class LaunchPipeline {
 public:
  LaunchPipeline(Rank& rank, ProfConnection& connection, const ProcessMemory& memory,
                 std::function<std::vector<Context*>()> contexts);

  LaunchSelector& selector() { return selector_; }
  const ResultPolicy& policy() const { return policy_; }
  UnheldLaunches& unheld() { return unheld_; }

  /// Called from the launch's entry callback. Returns null if the launch holds nothing. Either way it has yet to be
  /// admitted to its context.
  std::unique_ptr<ActiveLaunch> enter(Context& context, const LaunchInfo& info);

 private:
  /// Returns nothing if the launch is not selected, or is of no concern to this rank or any other.
  std::optional<SelectedLaunch> select(Context& context, const LaunchInfo& info);
  void identify_work(SelectedLaunch& selected);
  Intent intend(SelectedLaunch& selected);
  void drain(SelectedLaunch& selected);
  void pass_gate(SelectedLaunch& selected);
  /// Returns the result if one was opened.
  std::optional<Result> open_result(SelectedLaunch& selected);
  std::optional<Result> make_result(const SelectedLaunch& selected);
  std::unique_ptr<Measurement> begin_measuring(SelectedLaunch& selected, std::optional<Result> opened);
  /// Returns what is left for the exit callback: its trial, the exit barrier, and charging the launch's time to the
  /// policy's budget.
  ActiveLaunch::OnReturn leave_gate(SelectedLaunch& selected);

  Rank& rank_;
  const ProcessMemory& memory_;
  GateClient gates_;
  LaunchSelector selector_{rank_};
  ResultPolicy policy_{rank_.settings(), selector_};
  std::unique_ptr<ReplayStrategy> strategy_;
  ArrivalTimer arrival_timer_{rank_, gates_};
  UnheldLaunches unheld_{rank_};
  LaunchTrials trials_{rank_};
};

}  // namespace prof
