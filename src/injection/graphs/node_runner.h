#pragma once

#include <functional>

#include "injection/graphs/graph_plan.h"

namespace prof {

/// Runs graphs of one context node by node, for one thread. CUPTI gives no counters for a kernel inside a graph.
class NodeRunner {
 public:
  /// Has to launch that node, or do its action, on the stream.
  using Step = std::function<CUresult(size_t node, CUstream stream)>;

  /// True if the program's launch can be made to do nothing. CUPTI does not promise that, so it is tried out.
  bool can_stand_in();
  /// For the callbacks of the agent's own calls.
  static void on_own_call(CallId id, const DriverCall& data);

  /// From the entry callback of a graph's launch. That launch then does nothing, or fails if a step has.
  /// Branches run on streams of their own, so kernels that could overlap in the graph still can.
  void run(const GraphPlan& plan, CUstream stream, const Step& step, const DriverCall& launch);

 private:
  std::optional<bool> can_stand_in_;
  CUgraphExec empty_ = nullptr;
  std::vector<CUstream> side_streams_;
};

}  // namespace prof
