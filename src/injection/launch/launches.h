#pragma once

#include <exception>

#include "injection/graphs/graphs.h"
#include "injection/launch/active_ranges.h"
#include "injection/launch/profiler.h"

namespace prof {

/// Decides what a launch call is to the profiler: a kernel, a graph whole or node by node, part of a range, or only
/// a capture. Any thread may use it.
class Launches {
 public:
  Launches(SupervisorClient& head, ProcessMemory& process_memory, Profiler::Contexts contexts);

  LaunchSelector& selector() { return profiler_.selector(); }
  UnheldLaunches& unheld() { return profiler_.unheld(); }
  Graphs& graphs() { return graphs_; }
  ActiveRanges& spans() { return spans_; }

  /// As the thread's outermost ncclGroupEnd begins or ends.
  void on_group_end(bool begins);

  /// From a call's entry callback. It admits the launch to the context, unless that is measured.
  Handling enter(Context& context, const LaunchCall& call, const CUpti_CallbackData& data);
  /// For kNone, the context's `depart` does as well.
  void leave(Context& context, Handling handling, const LaunchCall& call, bool succeeded);

 private:
  /// One launch of a graph, node by node.
  struct NodeRun {
    Context& context;
    const GraphPlan& plan;
    CUstream stream;
    uint32_t correlation_id;
    std::exception_ptr failure;
  };

  /// For a launch that falls between those of an NCCL group on several GPUs.
  Handling enter_without_calls(Context& context, const LaunchCall& call, const char* symbol);
  Handling select(Context& context, const LaunchCall& call, const CUpti_CallbackData& data);
  Handling select_in_range(Context& context, const LaunchCall& call, const CUpti_CallbackData& data);
  Handling select_graph(Context& context, const LaunchCall& call, const CUpti_CallbackData& data);
  CUresult run_node(NodeRun& run, size_t index, CUstream stream);

  SupervisorClient& head_;
  Profiler profiler_;
  Graphs graphs_;
  ActiveRanges spans_;
};

}  // namespace prof
