#pragma once

#include "injection/graphs/graph_plan.h"

namespace prof {

/// Runs graphs of one context node by node, for one thread. CUPTI gives no counters for a kernel inside a graph.
class NodeRunner {
 public:
  /// Launches the node's kernel, or does its action, on the stream.
  using Step = std::function<CUresult(size_t node, CUstream stream)>;

  /// Returns true if we can swap an empty graph into the program's launch. CUPTI does not promise that, so the first
  /// call tries it: it launches a null graph, which succeeds only if the swap works.
  bool can_stand_in();
  /// Makes the swap for that trial. It has to get the callbacks of the agent's own calls.
  static void on_own_call(CallId id, const DriverCall& data);

  /// Runs the nodes, from the entry callback of the graph's launch. That launch then does nothing, or fails if a step
  /// has failed. Branches get streams of their own, so kernels that could overlap in the graph still can.
  void run(const GraphPlan& plan, CUstream stream, const Step& step, const DriverCall& launch);

 private:
  std::optional<bool> can_stand_in_;
  CUgraphExec empty_ = nullptr;
  std::vector<CUstream> branch_streams_;
};

}  // namespace prof
