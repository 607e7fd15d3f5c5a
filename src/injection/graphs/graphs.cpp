#include "injection/graphs/graphs.h"

#include <algorithm>

#include "injection/cuda/api.h"

namespace prof {

void Graphs::captured(CUstream stream, std::vector<NcclCall> calls) {
  constexpr size_t kMostNcclNodes = size_t{1} << 18;
  CUstreamCaptureStatus status{};
  const CUgraphNode* latest = nullptr;
  const CUgraphEdgeData* edges = nullptr;
  size_t count = 0;
  if (api().cuStreamGetCaptureInfo(stream, &status, nullptr, nullptr, &latest, &edges, &count) != CUDA_SUCCESS ||
      status != CU_STREAM_CAPTURE_STATUS_ACTIVE || count != 1)
    return;
  const std::lock_guard lock(mutex_);
  if (calls.empty()) {
    nccl_calls_.erase(*latest);  // The driver reuses handles.
  } else if (nccl_calls_.size() < kMostNcclNodes) {
    nccl_calls_[*latest] = std::move(calls);
  }
}

void Graphs::entering(CallId id, const void* parameters) {
  if (id != CUPTI_DRIVER_TRACE_CBID_cuGraphExecDestroy) return;
  const std::lock_guard lock(mutex_);
  plans_.erase(as<CUgraphExec>(parameters));
  last_launches_.erase(as<CUgraphExec>(parameters));
}

void Graphs::await_last_launch(CUgraphExec graph, CUstream stream) {
  const std::lock_guard lock(mutex_);
  if (const auto last = last_launches_.find(graph); last != last_launches_.end())
    PROF_CALL(cuStreamWaitEvent, stream, last->second.get(), 0);
}

void Graphs::note_launch(CUgraphExec graph, CUstream stream) {
  const std::lock_guard lock(mutex_);
  if (!plans_.contains(graph)) return;  // Another thread has destroyed it.
  if (!last_launches_.contains(graph)) last_launches_.emplace(graph, make_event(CU_EVENT_DISABLE_TIMING));
  PROF_CALL(cuEventRecord, last_launches_.at(graph).get(), stream);
}

bool Graphs::knows_last_launch(CUgraphExec graph) {
  const std::lock_guard lock(mutex_);
  return last_launches_.contains(graph);
}

void Graphs::forget_launches(CUcontext context) {
  const std::lock_guard lock(mutex_);
  std::erase_if(last_launches_,
                [&](const auto& last) { return context == nullptr || plans_.at(last.first)->context == context; });
}

void Graphs::succeeded(CallId id, const void* parameters, CUcontext context) {
  if (is_instantiation(id)) {
    const auto& call = as<cuGraphInstantiateWithFlags_params>(parameters);
    read(*call.phGraphExec, call.hGraph, context, false);
    uint64_t flags = id == CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithFlags ? call.flags : 0;
    if (id == CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithParams ||
        id == CUPTI_DRIVER_TRACE_CBID_cuGraphInstantiateWithParams_ptsz) {
      flags = as<cuGraphInstantiateWithParams_params>(parameters).instantiateParams->flags;
    }
    if ((flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0)
      give_up_on(*call.phGraphExec, "the GPU itself may launch it");
    return;
  }
  switch (id) {
    case CUPTI_DRIVER_TRACE_CBID_cuGraphExecDestroy:
      return;
    case CUPTI_DRIVER_TRACE_CBID_cuGraphExecUpdate:
    case CUPTI_DRIVER_TRACE_CBID_cuGraphExecUpdate_v2: {
      const auto& call = as<cuGraphExecUpdate_v2_params>(parameters);
      return read(call.hGraphExec, call.hGraph, context, true);
    }
    case CUPTI_DRIVER_TRACE_CBID_cuGraphExecKernelNodeSetParams_v2: {
      const auto& call = as<cuGraphExecKernelNodeSetParams_v2_params>(parameters);
      return edit(call.hGraphExec, call.hNode, [&](GraphPlan::Node& node) {
        if (!node.kernel) return;
        const auto attributes = node.kernel->call().attributes;
        node.kernel = std::make_shared<KernelNode>(*call.nodeParams, std::vector(attributes.begin(), attributes.end()));
      });
    }
    case CUPTI_DRIVER_TRACE_CBID_cuGraphNodeSetEnabled: {
      const auto& call = as<cuGraphNodeSetEnabled_params>(parameters);
      return edit(call.hGraphExec, call.hNode, [&](GraphPlan::Node& node) { node.enabled = call.isEnabled != 0; });
    }
    default:
      return give_up_on(as<CUgraphExec>(parameters), "one of its nodes was changed in a way that prof does not follow");
  }
}

void Graphs::read(CUgraphExec executable, CUgraph graph, CUcontext context, bool is_update) {
  std::shared_ptr<GraphPlan> plan;
  try {
    plan = std::make_shared<GraphPlan>(graph, context);
  } catch (const std::runtime_error& error) {
    plan = std::make_shared<GraphPlan>(nullptr, context);
    plan->opaque = std::string("its nodes could not be read: ") + error.what();
  }
  if (plan->allocates) memory_.note_unsaveable("a graph that allocates memory");

  const std::lock_guard lock(mutex_);
  for (GraphPlan::Node& node : plan->nodes) {
    if (const auto calls = nccl_calls_.find(node.handle); node.kernel && calls != nccl_calls_.end())
      node.nccl_calls = calls->second;
  }
  plan->serial = ++last_serial_;
  if (is_update) {
    const GraphPlan& old = writable(executable);
    const auto alike = [](const auto& a, const auto& b) { return a.after == b.after && !a.kernel == !b.kernel; };
    const bool paired = std::ranges::equal(old.nodes, plan->nodes, alike);
    // Later changes still name the first graph's nodes, and what was disabled stays so.
    for (size_t i = 0; paired && i < old.nodes.size(); ++i) {
      plan->nodes[i].handle = old.nodes[i].handle;
      plan->nodes[i].enabled = old.nodes[i].enabled;
    }
    plan->serial = old.serial;
    if (!old.opaque.empty()) plan->opaque = old.opaque;
    if (!paired && plan->opaque.empty()) plan->opaque = "it was updated from a graph whose nodes are in another order";
  }
  plans_[executable] = std::move(plan);
}

GraphPlan& Graphs::writable(CUgraphExec executable) {
  auto& plan = plans_[executable];
  if (!plan) {
    plan = std::make_shared<GraphPlan>(nullptr, nullptr);
    plan->serial = ++last_serial_;
    plan->opaque = "prof did not see it being made";
  } else if (plan.use_count() > 1) {
    plan = std::make_shared<GraphPlan>(*plan);
  }
  return *plan;
}

void Graphs::edit(CUgraphExec executable, CUgraphNode handle, const std::function<void(GraphPlan::Node&)>& change) {
  std::unique_lock lock(mutex_);
  const auto& nodes = writable(executable).nodes;
  const auto found = std::ranges::find(nodes, handle, &GraphPlan::Node::handle);
  const auto index = static_cast<size_t>(found - nodes.begin());
  std::optional<GraphPlan::Node> node = found != nodes.end() ? std::optional(*found) : std::nullopt;
  lock.unlock();
  if (!node) return give_up_on(executable, "a node that prof does not know was changed");
  change(*node);
  lock.lock();
  writable(executable).nodes.at(index) = std::move(*node);
}

void Graphs::give_up_on(CUgraphExec executable, const char* why) {
  const std::lock_guard lock(mutex_);
  writable(executable).opaque = why;
}

std::shared_ptr<const GraphPlan> Graphs::plan_of(CUgraphExec graph) {
  const std::lock_guard lock(mutex_);
  if (!plans_.contains(graph)) writable(graph);
  return plans_.at(graph);
}

}  // namespace prof
