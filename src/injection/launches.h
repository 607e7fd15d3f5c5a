#pragma once

#include "injection/graphs.h"
#include "injection/profiler.h"
#include "injection/spans.h"

namespace prof {

/// Decides what a launch call is to the profiler: a kernel, a graph whole or node by node, part of a range, or only
/// a capture. Any thread may use it.
class Launches {
 public:
  Launches(HeadClient& head, Holdings& holdings, Profiler::Contexts contexts);

  Screening& screening() { return profiler_.screening(); }
  Graphs& graphs() { return graphs_; }
  Spans& spans() { return spans_; }

  /// From a call's entry callback. It admits the launch to the context, unless that is measured.
  Handling enter(Context& context, const LaunchCall& call, const CUpti_CallbackData& data);
  /// For kNone, the context's `depart` does as well.
  void leave(Context& context, Handling handling, const LaunchCall& call, bool succeeded);

 private:
  Handling select(Context& context, const LaunchCall& call, const CUpti_CallbackData& data);
  Handling select_in_range(Context& context, const LaunchCall& call, const CUpti_CallbackData& data);
  Handling select_graph(Context& context, const LaunchCall& call, const CUpti_CallbackData& data);
  CUresult run_node(Context& context, const GraphPlan& plan, size_t index, CUstream stream, CUstream graph_stream,
                    uint32_t correlation_id);

  HeadClient& head_;
  Profiler profiler_;
  Graphs graphs_;
  Spans spans_;
};

}  // namespace prof
