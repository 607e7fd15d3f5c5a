#pragma once

#include "injection/replay/replay_strategy.h"

namespace prof {

/// `application` and `app-range`: a launch carries one pass in each run of the program. Between runs, the rank's `prof`
/// keeps the result and its counters, and it is `prof` that recognises a launch from an earlier run.
class ApplicationStrategy : public ReplayStrategy {
 public:
  using ReplayStrategy::ReplayStrategy;

  Intent intend(SelectedLaunch& selected) override;
  void passed_over(const SelectedLaunch& selected) override;
};

}  // namespace prof
