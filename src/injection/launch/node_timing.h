#pragma once

#include "injection/context/context.h"
#include "injection/select/launch_selector.h"

namespace prof {

/// Times the kernels of a graph that cannot be run node by node, during one launch that carries no counters.
class NodeTiming {
 public:
  /// Before the launch, on a drained context. `graph` is the result that was opened for it.
  NodeTiming(Context& context, Result graph, uint32_t correlation_id);

  /// After it. Sends a timing-only result for each node that passes -k.
  void finish(SupervisorClient& head, LaunchSelector& selector);

 private:
  Context& context_;
  Result graph_;
  uint32_t correlation_id_;
  bool tracing_;
};

}  // namespace prof
