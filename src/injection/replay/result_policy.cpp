#include "injection/replay/result_policy.h"

namespace prof {

void ResultPolicy::learn_passes(Context& context) {
  if (settings_.once_per_work && !once_per_work_) once_per_work_ = context.lock()->collector().needs_several_passes();
}

bool ResultPolicy::wants_new_result(const SelectedLaunch& selected) {
  return selector_.may_open(selected) &&
         (!once_per_work_ || (!selected.context.works().has_result(selected.identity.work) && has_time_for(selected)));
}

bool ResultPolicy::runs_free(const SelectedLaunch& selected) {
  return once_per_work_ && selected.identity.new_names == 0 &&
         selected.context.works().runs_free(selected.work, selected.is_in_steady_step()) && !wants_new_result(selected);
}

std::function<PassScheduler::Use(WorkKey)> ResultPolicy::use_in_batch(const SelectedLaunch& selected) {
  return [&works = selected.context.works(), once = is_once_per_work(), steady = selected.is_in_steady_step(),
          may_open = selector_.may_open(selected) && has_time_for(selected)](WorkKey work) {
    if (may_open && !(once && works.has_result(work))) return PassScheduler::Use::kWanted;
    return once && works.runs_free(work, steady) ? PassScheduler::Use::kBarred : PassScheduler::Use::kFiller;
  };
}

bool ResultPolicy::has_time_for(const SelectedLaunch& selected) {
  // A user who names a costly mode has chosen to pay for it.
  const bool is_limited = settings_.replay == ReplayMode::kAuto || settings_.replay == ReplayMode::kSpread;
  if (!once_per_work_ || !is_limited || selected.is_in_steady_step()) return true;
  const std::lock_guard lock(mutex_);
  return budget_.is_left(Clock::now());
}

void ResultPolicy::spend(Duration time) {
  const std::lock_guard lock(mutex_);
  budget_.spend(time);
}

}  // namespace prof
