#pragma once

#include <exception>

#include "injection/graphs/graphs.h"
#include "injection/launch/active_ranges.h"
#include "injection/launch/launch_pipeline.h"

namespace prof {

/// A launch call, as its entry callback gives it.
struct LaunchEntry {
  LaunchCall call;  ///< Empty if the call runs kernels that cannot be selected.
  const char* symbol = nullptr;
  DriverCall driver_call;
};

/// Decides what a launch call is to the LaunchPipeline: a kernel, a graph whole or node by node, the start of a range,
/// or only a capture. Any thread may use it.
class Launches {
 public:
  Launches(Rank& rank, LaunchPipeline& pipeline, Graphs& graphs) : rank_(rank), pipeline_(pipeline), graphs_(graphs) {}

  ActiveRanges& ranges() { return ranges_; }

  /// Called from the call's entry callback. The exit callback has to finish the ActiveLaunch or, if there is none,
  /// call the context's `depart`.
  std::unique_ptr<ActiveLaunch> enter(Context& context, const LaunchEntry& entry);
  /// Called as the thread's outermost ncclGroupEnd begins, and as it ends.
  void on_group_end(bool begins);

 private:
  std::unique_ptr<ActiveLaunch> route(Context& context, const LaunchEntry& entry);
  std::unique_ptr<ActiveLaunch> route_in_range(Context& context, const LaunchEntry& entry);
  std::unique_ptr<ActiveLaunch> route_graph(Context& context, const LaunchEntry& entry);
  /// Counts a graph's kernels for their gates, ahead of a launch that is left to the driver.
  void count_nodes(Context& context, const GraphPlan& plan, const LaunchEntry& entry);
  void run_by_node(Context& context, const LaunchInfo& graph, const DriverCall& driver_call);
  CUresult run_node(Context& context, const LaunchInfo& graph, size_t index, CUstream stream,
                    std::exception_ptr& failure);

  Rank& rank_;
  LaunchPipeline& pipeline_;
  LaunchSelector& selector_ = pipeline_.selector();
  Graphs& graphs_;
  ActiveRanges ranges_{rank_.settings(), selector_.window()};
  const KernelName graph_name_{"graph", "graph", "graph"};
};

}  // namespace prof
