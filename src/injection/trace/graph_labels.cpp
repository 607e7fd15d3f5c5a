#include "injection/trace/graph_labels.h"

#include <unordered_map>

#include "base/text.h"
#include "injection/cuda/api.h"
#include "injection/cuda/topology.h"
#include "injection/support/per_thread.h"

namespace prof {
namespace {

constexpr size_t kMostNodes = size_t{1} << 20;
/// Beyond this many nodes only NCCL's get a label, as far more have ranges, and those matter less.
constexpr size_t kMostNodesWithRanges = kMostNodes / 2;
/// A launch's record comes before the program has made this many more calls.
constexpr uint32_t kMostCallsAhead = 1U << 20;

/// Lists the nodes of a graph and of its child graphs. An update pairs the nodes of graphs with equal shapes in order.
struct Layout {
  explicit Layout(CUgraph graph) {
    if (graph != nullptr) add(graph);
  }

  void add(CUgraph graph) {
    const Topology topology = topology_of(graph);
    for (size_t i = 0; i < topology.nodes.size(); ++i) {
      nodes.push_back(topology.nodes[i]);
      CUgraphNodeType type{};
      PROF_CALL(cuGraphNodeGetType, nodes.back(), &type);
      shape = hash_pair(hash_pair(shape, type), topology.predecessors[i].size());
      for (const size_t before : topology.predecessors[i]) shape = hash_pair(shape, before);
      if (CUgraph child = nullptr; type == CU_GRAPH_NODE_TYPE_GRAPH) {
        PROF_CALL(cuGraphChildGraphNodeGetGraph, nodes.back(), &child);
        add(child);
      }
    }
  }

  std::vector<CUgraphNode> nodes;
  uint64_t shape = 0;
};

}  // namespace

bool GraphLabels::set_label(CUgraphNode node, Label label) {
  by_handle_.erase(node);  // The driver reuses handles.
  if (label.empty() || by_handle_.size() >= (label.calls.empty() ? kMostNodesWithRanges : kMostNodes)) return false;
  by_handle_[node] = std::move(label);
  return true;
}

void GraphLabels::on_created(CUgraphNode node, Label label) {
  const std::lock_guard lock(mutex_);
  set_label(node, std::move(label));
}

void GraphLabels::on_cloned(CUgraphNode node, CUgraphNode original) {
  const std::lock_guard lock(mutex_);
  const bool has_label = set_label(node, by_handle_.contains(original) ? by_handle_.at(original) : Label());
  if (Change& change = per_thread<Change>(); change.is_open && has_label) change.clones.push_back({node, original});
}

void GraphLabels::begin_change() { per_thread<Change>() = {.is_open = true}; }

void GraphLabels::end_change(CallId id, const void* parameters, bool succeeded, uint32_t correlation_id) {
  const Change change = std::exchange(per_thread<Change>(), {});
  if (!succeeded) return;
  if (is_instantiation(id)) {
    const auto& call = as<cuGraphInstantiateWithFlags_params>(parameters);
    instantiated(*call.phGraphExec, call.hGraph, change.clones, correlation_id);
  } else if (id == CUPTI_DRIVER_TRACE_CBID_cuGraphExecUpdate || id == CUPTI_DRIVER_TRACE_CBID_cuGraphExecUpdate_v2) {
    const auto& call = as<cuGraphExecUpdate_v2_params>(parameters);
    updated(call.hGraphExec, call.hGraph, correlation_id);
  } else if (id == CUPTI_DRIVER_TRACE_CBID_cuGraphExecChildGraphNodeSetParams) {
    updated(as<CUgraphExec>(parameters), nullptr, correlation_id);
  } else if (id == CUPTI_DRIVER_TRACE_CBID_cuGraphExecDestroy) {
    const std::lock_guard lock(mutex_);
    executables_.erase(as<CUgraphExec>(parameters));
  }
}

void GraphLabels::instantiated(CUgraphExec executable, CUgraph graph, const std::vector<Clone>& clones,
                               uint32_t correlation_id) {
  if (clones.empty()) return;
  const Layout layout(graph);
  std::unordered_map<CUgraphNode, std::optional<size_t>> place_of;
  for (size_t place = 0; place < layout.nodes.size(); ++place) place_of[layout.nodes[place]] = place;
  Executable known{layout.shape};
  std::vector<NcclCall> calls;
  for (const auto& [node, original] : clones) {
    uint64_t id = 0;
    if (api().cuptiGetGraphNodeId(node, &id) != CUPTI_SUCCESS) continue;
    known.places[id] = place_of[original];
    relabel(id, node, correlation_id, calls);
  }
  known.calls = GraphCalls::of(std::move(calls));
  const std::lock_guard lock(mutex_);
  executables_[executable] = std::move(known);
}

// A null graph stands for a change that cannot be followed. A node that cannot be paired loses its label.
void GraphLabels::updated(CUgraphExec executable, CUgraph graph, uint32_t correlation_id) {
  std::unique_lock lock(mutex_);
  if (!executables_.contains(executable)) return;
  const Executable known = executables_.at(executable);
  lock.unlock();
  const Layout layout(graph);
  const bool has_same_shape = graph != nullptr && layout.shape == known.shape;
  std::vector<NcclCall> calls;
  for (const auto& [id, place] : known.places)
    relabel(id, has_same_shape && place ? layout.nodes.at(*place) : nullptr, correlation_id, calls);
  // An update keeps the graph's NCCL kernels. So where their labels are lost, the old calls still have to be counted.
  auto newer = GraphCalls::of(std::move(calls));
  lock.lock();
  if (const auto found = executables_.find(executable); found != executables_.end() && newer)
    found->second.calls = std::move(newer);
}

void GraphLabels::relabel(uint64_t node, CUgraphNode source, uint32_t correlation_id, std::vector<NcclCall>& all) {
  const Label present = find(node, correlation_id);
  const std::lock_guard lock(mutex_);
  Label label = by_handle_.contains(source) ? by_handle_.at(source) : Label();
  all.insert(all.end(), label.calls.begin(), label.calls.end());
  if (label == present || (present.empty() && label.calls.empty() && by_id_.size() >= kMostNodesWithRanges)) return;
  if (by_id_.size() >= kMostNodes) by_id_.erase(by_id_.begin());
  by_id_[{node, correlation_id}] = std::move(label);
}

GraphLabels::Label GraphLabels::find(uint64_t node, uint32_t correlation_id) {
  const std::lock_guard lock(mutex_);
  const auto latest_by = [&](uint32_t id) {
    const auto later = by_id_.upper_bound({node, id});
    return later != by_id_.begin() && std::prev(later)->first.first == node ? std::prev(later) : by_id_.end();
  };
  if (const auto change = latest_by(correlation_id); change != by_id_.end()) return change->second;
  // The ids wrap around within hours, so a change with a far greater one is from before that.
  const auto change = latest_by(UINT32_MAX);
  return change != by_id_.end() && change->first.second - correlation_id > kMostCallsAhead ? change->second : Label();
}

std::shared_ptr<const GraphCalls> GraphLabels::calls_of(CUgraphExec executable) {
  const std::lock_guard lock(mutex_);
  const auto found = executables_.find(executable);
  return found != executables_.end() ? found->second.calls : nullptr;
}

}  // namespace prof
