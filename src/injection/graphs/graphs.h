#pragma once

#include <map>

#include "injection/cuda/kernel_timer.h"
#include "injection/graphs/graph_plan.h"
#include "injection/memory/memory_map.h"
#include "injection/support/mutex.h"

namespace prof {

/// The plans of the program's executable graphs, kept up to date from the driver's callbacks. Any thread may use it.
class Graphs {
 public:
  explicit Graphs(MemoryMap& memory) : memory_(memory) {}

  /// A launch for these calls has just been captured on the stream. NCCL says nothing when the graph runs.
  void captured(CUstream stream, std::vector<NcclCall> calls);
  /// For calls of kind kChangeGraph: on entry, and once one has succeeded.
  void entering(CallId id, const void* parameters);
  void succeeded(CallId id, const void* parameters, CUcontext context);

  /// The driver runs the launches of one executable graph in turn, also on different streams. It cannot do so for a
  /// launch that we make node by node. So each launch is noted, and the next one waits for it.
  void await_last_launch(CUgraphExec graph, CUstream stream);
  void note_launch(CUgraphExec graph, CUstream stream);
  /// Before that context is destroyed; or with none, before some context is.
  void forget_launches(CUcontext context);

  /// Never null. A later change to the graph leaves this one as it is.
  std::shared_ptr<const GraphPlan> plan_of(CUgraphExec graph);

 private:
  void read(CUgraphExec executable, CUgraph graph, CUcontext context, bool is_update);
  void edit(CUgraphExec executable, CUgraphNode handle, const std::function<void(GraphPlan::Node&)>& change);
  void give_up_on(CUgraphExec executable, const char* why);
  /// With the lock held.
  GraphPlan& writable(CUgraphExec executable);

  MemoryMap& memory_;
  Mutex mutex_{LockLevel::kGraphs};
  std::map<CUgraphExec, std::shared_ptr<GraphPlan>> plans_;
  std::map<CUgraphNode, std::vector<NcclCall>> nccl_calls_;
  std::map<CUgraphExec, CudaEvent> last_launches_;
  uint64_t last_serial_ = 0;
};

}  // namespace prof
