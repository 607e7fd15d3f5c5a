#pragma once

#include "injection/replay/replay_strategy.h"

namespace prof {

/// Times the kernels of a graph that cannot be run node by node, during one launch that carries no counters.
/// It sends a timing-only result for each node that passes -k.
class NodeTiming : public Measurement {
 public:
  /// The context has to be drained. `graph` is the result that was opened for the graph as a whole.
  NodeTiming(Rank& rank, LaunchSelector& selector, const SelectedLaunch& selected, Result graph);

  Kind kind() const override { return Kind::kTimingOnly; }
  void finish(bool launched) override;

 private:
  Rank& rank_;
  LaunchSelector& selector_;
  Context& context_;
  Result graph_;
  uint32_t correlation_id_;
  bool tracing_;
};

}  // namespace prof
