#pragma once

#include <map>

#include "injection/graphs/graph_plan.h"
#include "injection/memory/memory_map.h"
#include "injection/support/mutex.h"

namespace prof {

/// Keeps a plan of each executable graph, up to date with the driver's callbacks. Any thread may use it.
class Graphs {
 public:
  explicit Graphs(MemoryMap& memory) : memory_(memory) {}

  /// Notes the NCCL calls of the node that the stream has just captured, as NCCL says nothing when the graph runs.
  void captured(CUstream stream, std::vector<NcclCall> calls);
  /// These follow a call of kind kChangeGraph: on entry, and once it has succeeded.
  void entering(CallId id, const void* parameters);
  void succeeded(CallId id, const void* parameters, CUcontext context);

  /// The driver runs the launches of one executable graph in turn, even on different streams, but it does not see those
  /// that we make node by node. So we record an event after each launch, and make the next one wait for it.
  void await_last_launch(CUgraphExec graph, CUstream stream);
  void note_launch(CUgraphExec graph, CUstream stream);
  bool knows_last_launch(CUgraphExec graph);
  /// Destroys those events ahead of their context. A null context stands for all.
  void forget_launches(CUcontext context);

  /// Never returns null. A later change to the graph does not affect the returned plan.
  std::shared_ptr<const GraphPlan> plan_of(CUgraphExec graph);

 private:
  void read(CUgraphExec executable, CUgraph graph, CUcontext context, bool is_update);
  void edit(CUgraphExec executable, CUgraphNode handle, const std::function<void(GraphPlan::Node&)>& change);
  void give_up_on(CUgraphExec executable, const char* why);
  /// Returns the plan for editing, copied first if a launch is using it. The caller holds the lock.
  GraphPlan& writable(CUgraphExec executable);

  MemoryMap& memory_;
  Mutex mutex_{LockLevel::kGraphs};
  std::map<CUgraphExec, std::shared_ptr<GraphPlan>> plans_;
  std::map<CUgraphNode, std::vector<NcclCall>> nccl_calls_;
  std::map<CUgraphExec, CudaEvent> last_launches_;
  uint64_t last_serial_ = 0;
};

}  // namespace prof
