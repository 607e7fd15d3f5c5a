#include "graphs.h"

#include <utility>

namespace scenario {
namespace {

CUgraph add_conditional(CUgraph graph, CUcontext context) {
  CUgraphNodeParams parameters{.type = CU_GRAPH_NODE_TYPE_CONDITIONAL};
  parameters.conditional = {.type = CU_GRAPH_COND_TYPE_IF, .size = 1, .ctx = context};
  CU(cuGraphConditionalHandleCreate, &parameters.conditional.handle, graph, context, 1, CU_GRAPH_COND_ASSIGN_DEFAULT);
  CUgraphNode node = nullptr;
  CU(cuGraphAddNode, &node, graph, nullptr, nullptr, 0, &parameters);
  return parameters.conditional.phGraph_out[0];
}

}  // namespace

void Graphs::capture(Gpu& gpu, const std::string& name, bool conditional, const std::function<void(CUstream)>& body) {
  if (stream_ == nullptr) CU(cuStreamCreate, &stream_, CU_STREAM_NON_BLOCKING);
  CUgraph whole = nullptr;
  CU(cuGraphCreate, &whole, 0);
  CUgraph target = conditional ? add_conditional(whole, gpu.context()) : whole;
  Graph& graph = graphs_[name];
  CU(cuStreamBeginCaptureToGraph, stream_, target, nullptr, nullptr, 0, CU_STREAM_CAPTURE_MODE_GLOBAL);
  graph.effects = gpu.rehearse([&] { body(stream_); });
  CU(cuStreamEndCapture, stream_, &target);
  graph.updates = std::exchange(captured_updates_, {});
  if (CUgraphExecUpdateResultInfo outcome{}; graph.executable != nullptr) {
    CU(cuGraphExecUpdate, graph.executable, whole, &outcome);
  } else {
    CU(cuGraphInstantiate, &graph.executable, whole, 0);
  }
  CU(cuGraphDestroy, whole);
}

void Graphs::capture_child(const std::function<void()>& body) {
  CUstreamCaptureStatus status{};
  const CUgraphNode* latest = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  size_t count = 0;
  CU(cuStreamGetCaptureInfo, stream_, &status, nullptr, nullptr, &latest, &edges, &count);
  const std::vector<CUgraphNode> after(latest, latest + count);
  CUgraph parent = nullptr;
  CU(cuStreamEndCapture, stream_, &parent);

  CUgraph child = nullptr;
  CU(cuGraphCreate, &child, 0);
  CU(cuStreamBeginCaptureToGraph, stream_, child, nullptr, nullptr, 0, CU_STREAM_CAPTURE_MODE_GLOBAL);
  body();
  CU(cuStreamEndCapture, stream_, &child);

  CUgraphNode node = nullptr;
  CU(cuGraphAddChildGraphNode, &node, parent, after.data(), after.size(), child);
  CU(cuGraphDestroy, child);  // The node holds a clone.
  CU(cuStreamBeginCaptureToGraph, stream_, parent, &node, nullptr, 1, CU_STREAM_CAPTURE_MODE_GLOBAL);
}

bool Graphs::launch(Gpu& gpu, const std::string& name, CUstream stream) {
  const auto found = graphs_.find(name);
  if (found == graphs_.end()) return false;
  gpu.expect(found->second.effects);
  for (const Scratch::Update& update : found->second.updates) update();
  CU(cuGraphLaunch, found->second.executable, stream);
  return true;
}

}  // namespace scenario
