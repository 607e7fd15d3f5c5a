// The simulated driver: graphs of kernels, and conditional nodes whose body runs once.

#include <future>
#include <list>
#include <map>
#include <utility>

#include "machine.h"

struct CUgraphNode_st {
  std::vector<CUgraphNode> after;
  sim::Kernel kernel;
  CUgraph body = nullptr;
  std::vector<void*> arguments;
};

struct CUgraph_st {
  std::list<CUgraphNode_st> nodes;
};

struct CUgraphExec_st {
  CUgraph graph = nullptr;
  std::pair<CUstream, uint64_t> last_launch;  ///< The next one waits for it, on any stream.
};

namespace {

/// They stay reachable, for the leak checker.
template <class T>
T* make() {
  static std::mutex mutex;
  static auto* const all = new std::deque<T>();
  const std::lock_guard lock(mutex);
  return &all->emplace_back();
}

/// Each node on a thread of its own, so that branches overlap.
void run(CUgraph graph, const std::function<void(const CUgraphNode_st&)>& run_kernel) {
  std::map<CUgraphNode, std::shared_future<void>> ends;
  for (CUgraphNode_st& node : graph->nodes) {
    std::vector<std::shared_future<void>> awaited;
    awaited.reserve(node.after.size());
    for (CUgraphNode before : node.after) awaited.push_back(ends.at(before));
    ends[&node] = std::async(std::launch::async, [&, awaited] {
      for (const auto& end : awaited) end.wait();
      run_kernel(node);
      if (node.body != nullptr) run(node.body, run_kernel);
    });
  }
  for (const auto& [node, end] : ends) end.wait();
}

}  // namespace

void sim::capture_kernel(CUstream stream, Kernel kernel) {
  Capture& capture = stream->capture;
  capture.latest = {&capture.graph->nodes.emplace_back(CUgraphNode_st{capture.latest, std::move(kernel)})};
}

CUresult cuGraphCreate(CUgraph* graph, unsigned /*flags*/) {
  *graph = make<CUgraph_st>();
  return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph /*graph*/) { return CUDA_SUCCESS; }

CUresult cuStreamBeginCaptureToGraph(CUstream stream, CUgraph graph, const CUgraphNode* /*after*/,
                                     const CUgraphEdgeData* /*edges*/, size_t /*count*/, CUstreamCaptureMode /*mode*/) {
  return sim::traced(CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCaptureToGraph, nullptr, [&](uint32_t) {
    stream->capture = {graph};
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamEndCapture(CUstream origin, CUgraph* graph) {
  return sim::traced(CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture, nullptr, [&](uint32_t) {
    *graph = origin->capture.graph;
    for (CUstream stream : sim::current_context()->streams()) {
      if (stream->capture.graph == *graph) stream->capture = {};
    }
    return CUDA_SUCCESS;
  });
}

CUresult cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* /*id*/, CUgraph* /*graph*/,
                                const CUgraphNode** latest, const CUgraphEdgeData** /*edges*/, size_t* count) {
  *latest = stream->capture.latest.data();
  *count = stream->capture.latest.size();
  return cuStreamIsCapturing(stream, status);
}

CUresult cuGraphConditionalHandleCreate(CUgraphConditionalHandle* handle, CUgraph /*graph*/, CUcontext /*context*/,
                                        unsigned value, unsigned /*flags*/) {
  *handle = value;
  return CUDA_SUCCESS;
}

CUresult cuGraphAddNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* /*after*/,
                        const CUgraphEdgeData* /*edges*/, size_t /*count*/, CUgraphNodeParams* parameters) {
  if (parameters->type != CU_GRAPH_NODE_TYPE_CONDITIONAL) return CUDA_ERROR_NOT_SUPPORTED;
  *node = &graph->nodes.emplace_back(CUgraphNode_st{.body = make<CUgraph_st>()});
  parameters->conditional.phGraph_out = &(*node)->body;
  return CUDA_SUCCESS;
}

CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long flags) {
  const cuGraphInstantiateWithFlags_params parameters{executable, graph, flags};
  *executable = make<CUgraphExec_st>();
  (*executable)->graph = graph;
  return sim::traced(CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithFlags, &parameters,
                     [](uint32_t) { return CUDA_SUCCESS; });
}

CUresult cuGraphExecUpdate(CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo* outcome) {
  const cuGraphExecUpdate_v2_params parameters{executable, graph, outcome};
  executable->graph = graph;
  return sim::traced(CUPTI_DRIVER_TRACE_CBID_cuGraphExecUpdate_v2, &parameters, [](uint32_t) { return CUDA_SUCCESS; });
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
  cuGraphLaunch_params call{executable, stream};  // The driver goes by what the entry callback leaves here.
  return sim::traced(CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, &call, [&](uint32_t correlation_id) {
    CUgraphExec chosen = sim::variable("PROF_SIM_FAULT") == "fixed-parameters" ? executable : call.hGraph;
    if (chosen == nullptr) return CUDA_ERROR_INVALID_VALUE;
    CUcontext context = sim::current_context();
    const sim::Observer observer = context->observer();
    if (observer.blocks_launches) return CUDA_ERROR_UNKNOWN;  // An auto range cannot take a graph.
    chosen->last_launch = {context->resolve(stream),
                           context->resolve(stream)->enqueue([=, graph = chosen->graph, last = chosen->last_launch] {
                             if (last.first != nullptr) last.first->wait(last.second);
                             bool first = true;
                             run(graph, [&](const CUgraphNode_st& node) {
                               if (!std::exchange(first, false) && sim::profiler_state().patching)
                                 return;  // As the real CUPTI has it.
                               if (node.body != nullptr) {
                                 // The driver's own kernels, which the counters see and the activity records do not.
                                 if (observer.on_kernel)
                                   observer.on_kernel({"conditional", correlation_id, 2, 2, 1000});
                                 return;
                               }
                               sim::KernelRun done = node.kernel.run(context, correlation_id);
                               done.node = reinterpret_cast<uintptr_t>(&node);
                               sim::trace({context, context->resolve(stream)->id, done});
                               if (observer.on_kernel) observer.on_kernel(done);
                               if (const auto listener = sim::node_listener.load()) listener(context, done);
                             });
                           })};
    return CUDA_SUCCESS;
  });
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  *count = graph->nodes.size();
  for (CUgraphNode_st& node : graph->nodes) {
    if (nodes != nullptr) *nodes++ = &node;
  }
  return CUDA_SUCCESS;
}

CUresult cuGraphGetEdges(CUgraph graph, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* /*kinds*/, size_t* count) {
  *count = 0;
  for (CUgraphNode_st& node : graph->nodes) {
    for (CUgraphNode before : node.after) {
      if (from != nullptr) std::tie(from[*count], to[*count]) = std::pair(before, &node);
      ++*count;
    }
  }
  return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) {
  *type = node->body != nullptr ? CU_GRAPH_NODE_TYPE_CONDITIONAL : CU_GRAPH_NODE_TYPE_KERNEL;
  return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeGetAttribute(CUgraphNode node, CUkernelNodeAttrID id, CUkernelNodeAttrValue* value) {
  std::fill(std::begin(value->pad), std::end(value->pad), 0);
  for (const CUlaunchAttribute& attribute : node->kernel.attributes) {
    if (attribute.id == id) *value = attribute.value;
  }
  return CUDA_SUCCESS;
}

CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* parameters) {
  *parameters = node->kernel.parameters;
  node->arguments.clear();
  for (size_t offset = 0, size = 0;
       cuFuncGetParamInfo(parameters->func, node->arguments.size(), &offset, &size) == CUDA_SUCCESS;) {
    node->arguments.push_back(&node->kernel.argument.at(offset));
  }
  parameters->kernelParams = node->arguments.data();
  return CUDA_SUCCESS;
}
