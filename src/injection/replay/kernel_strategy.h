#pragma once

#include <unordered_map>

#include "injection/replay/spread_strategy.h"

namespace prof {

/// `kernel` and `auto`: a launch is replayed if every rank of its gate says that it can be. Otherwise, or if the replay
/// stops early, its result gets its passes by spread.
class KernelStrategy : public SpreadStrategy {
 public:
  using SpreadStrategy::SpreadStrategy;

  ReplayCapability capability(const SelectedLaunch& selected) override;
  void name_mode(const SelectedLaunch& selected, Result& result) const override;
  std::unique_ptr<Measurement> begin(SelectedLaunch& selected) override;

 private:
  ReplayFacts facts_of(const SelectedLaunch& selected);

  Mutex mutex_{LockLevel::kLeaf};
  uint64_t replays_ = 0;
  /// Maps work that has been replayed to what would stop another replay of it, if anything.
  std::unordered_map<WorkKey, std::string> replayed_;
};

}  // namespace prof
