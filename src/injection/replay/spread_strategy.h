#pragma once

#include "injection/replay/replay_strategy.h"

namespace prof {

/// `spread` and `range`: nothing is run again. Each later launch of the same work carries another pass.
class SpreadStrategy : public ReplayStrategy {
 public:
  using ReplayStrategy::ReplayStrategy;

  Intent intend(SelectedLaunch& selected) override;

 private:
  static void split_by_names(const SelectedLaunch& selected, Fields names);
  /// With -c reached, finds a result whose work has stopped recurring, and for which this launch could stand in.
  std::optional<WorkKey> find_stale(const SelectedLaunch& selected) const;
};

}  // namespace prof
