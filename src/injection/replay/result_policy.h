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
  void learn_passes(Context& context) {
    if (!settings_.once_per_work || once_per_work_) return;
    // A command's capture has to come to an end, whatever the passes.
    once_per_work_ = settings_.capture == CaptureOrigin::kCommand || context.lock()->collector().needs_several_passes();
  }

  /// Call it for each launch that is inside the window, and say whether that `needs_more` of this rank.
  void note_launch(const SelectedLaunch& selected, bool needs_more) {
    if (!once_per_work_) return;
    const bool is_idle = !needs_more && selected.is_in_steady_step();
    if (!is_idle) idle_launches_ = 0;
    const auto& place = selected.identity.place;
    if (is_idle && place && ++idle_launches_ >= std::max(2 * place->step->size(), kLeastIdleLaunches))
      has_covered_step_ = true;
  }
  /// True once the job's step has gone round twice with nothing left to measure in it.
  bool has_covered_step() const { return has_covered_step_; }

  bool wants_new_result(const SelectedLaunch& selected) {
    TopSelection* top = selector_.top();
    return selector_.may_open(selected) &&
           (top == nullptr || top->wants(selected.launch, selected.identity.work, selected.is_in_steady_step())) &&
           (!once_per_work_ ||
            (!selected.context.works().has_result(selected.identity.work) && has_time_for(selected)));
  }

  /// True if the launch's work needs no more gates on any rank.
  bool runs_free(const SelectedLaunch& selected) {
    return once_per_work_ && selected.identity.new_names == 0 &&
           selected.context.works().runs_free(selected.work, selected.is_in_steady_step()) &&
           !wants_new_result(selected);
  }

  /// Returns the rule by which a batch that begins at the launch treats work that has no open result.
  std::function<PassScheduler::Use(WorkKey)> use_in_batch(const SelectedLaunch& selected) {
    return [&works = selected.context.works(), once = is_once_per_work(), steady = selected.is_in_steady_step(),
            top = selector_.top(), may_open = selector_.may_open(selected) && has_time_for(selected)](WorkKey work) {
      const bool is_chosen = top == nullptr || top->expects_to_want(work);
      if (may_open && is_chosen && !(once && works.has_result(work))) return PassScheduler::Use::kWanted;
      return once && works.runs_free(work, steady) ? PassScheduler::Use::kBarred : PassScheduler::Use::kFiller;
    };
  }

  /// False if the launch lies outside the step, and the time for such launches is used up.
  bool has_time_for(const SelectedLaunch& selected) {
    // A user who names a costly mode has chosen to pay for it.
    const bool is_limited = settings_.replay == ReplayMode::kAuto || settings_.replay == ReplayMode::kSpread;
    if (!once_per_work_ || !is_limited || settings_.top > 0 || selected.is_in_steady_step()) return true;
    const std::lock_guard lock(mutex_);
    return budget_.is_left(Clock::now());
  }

  void spend(Duration time) {
    const std::lock_guard lock(mutex_);
    budget_.spend(time);
  }

 private:
  /// A short sequence may be an inner loop of the step.
  static constexpr size_t kLeastIdleLaunches = 64;

  const Settings& settings_;
  LaunchSelector& selector_;
  std::atomic<bool> once_per_work_ = false;
  std::atomic<size_t> idle_launches_ = 0;
  std::atomic<bool> has_covered_step_ = false;
  Mutex mutex_{LockLevel::kLeaf};
  StartupBudget budget_{Clock::now()};
};

}  // namespace prof
