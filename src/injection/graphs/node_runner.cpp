#include "injection/graphs/node_runner.h"

#include <algorithm>
#include <map>

#include "injection/cuda/api.h"
#include "injection/cuda/kernel_timer.h"
#include "injection/cuda/streams.h"

namespace prof {
namespace {

constexpr size_t kMostLanes = 8;

thread_local CUgraphExec trial_substitute = nullptr;

void substitute(const DriverCall& launch, CUgraphExec graph) {
  const_cast<cuGraphLaunch_params&>(as<cuGraphLaunch_params>(launch.parameters)).hGraph = graph;
}

/// A node follows on in the lane of one that it depends on, if that is still the last there.
std::vector<size_t> assign_lanes(const GraphPlan& plan) {
  std::vector<size_t> lanes;
  std::vector<size_t> last_in_lane;
  for (const GraphPlan::Node& node : plan.nodes) {
    size_t lane = SIZE_MAX;
    for (const size_t before : node.after) {
      if (last_in_lane[lanes[before]] == before) lane = std::min(lane, lanes[before]);
    }
    if (lane == SIZE_MAX && last_in_lane.size() < kMostLanes) {
      lane = last_in_lane.size();
      last_in_lane.emplace_back();
    } else if (lane == SIZE_MAX) {
      lane = static_cast<size_t>(std::min_element(last_in_lane.begin(), last_in_lane.end()) - last_in_lane.begin());
    }
    last_in_lane[lane] = lanes.size();
    lanes.push_back(lane);
  }
  lanes.back() = 0;  // It comes after all others, and the program's stream after it.
  return lanes;
}

CudaEvent mark(CUstream stream) {
  CudaEvent event = make_event(CU_EVENT_DISABLE_TIMING);
  PROF_CALL(cuEventRecord, event.get(), stream);
  return event;
}

}  // namespace

bool NodeRunner::can_stand_in() {
  if (can_stand_in_) return *can_stand_in_;
  CUgraph graph = nullptr;
  PROF_CALL(cuGraphCreate, &graph, 0);
  PROF_CALL(cuGraphInstantiate, &empty_, graph, 0);
  PROF_CALL(cuGraphDestroy, graph);
  while (side_streams_.size() + 1 < kMostLanes) side_streams_.push_back(make_stream());
  trial_substitute = empty_;
  can_stand_in_ = api().cuGraphLaunch(nullptr, side_streams_.front()) == CUDA_SUCCESS;
  trial_substitute = nullptr;
  return *can_stand_in_;
}

void NodeRunner::on_own_call(CallId id, const DriverCall& data) {
  if (id == CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch && trial_substitute != nullptr) substitute(data, trial_substitute);
}

void NodeRunner::run(const GraphPlan& plan, CUstream stream, const Step& step, const DriverCall& launch) {
  const std::vector<size_t> lanes = assign_lanes(plan);
  const auto stream_of = [&](size_t node) { return lanes[node] == 0 ? stream : side_streams_.at(lanes[node] - 1); };
  std::vector<bool> awaited(lanes.size());
  for (size_t node = 0; node < lanes.size(); ++node) {
    for (const size_t before : plan.nodes[node].after)
      awaited[before] = awaited[before] || lanes[before] != lanes[node];
  }

  const CudaEvent start = mark(stream);
  substitute(launch, nullptr);  // Until all has gone well.
  std::map<size_t, CudaEvent> ends;
  for (size_t node = 0; node < lanes.size(); ++node) {
    const std::vector<size_t>& after = plan.nodes[node].after;
    if (after.empty() && lanes[node] != 0) PROF_CALL(cuStreamWaitEvent, stream_of(node), start.get(), 0);
    for (const size_t before : after) {
      if (lanes[before] != lanes[node]) PROF_CALL(cuStreamWaitEvent, stream_of(node), ends.at(before).get(), 0);
    }
    if (plan.nodes[node].enabled) check(step(node, stream_of(node)), "a node of the program's graph");
    if (awaited[node]) ends.emplace(node, mark(stream_of(node)));
  }
  substitute(launch, empty_);
}

}  // namespace prof
