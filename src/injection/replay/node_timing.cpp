#include "injection/replay/node_timing.h"

#include <algorithm>
#include <map>

#include "filter/syntax/kernel_name.h"
#include "injection/cuda/kernel_timer.h"

namespace prof {
namespace {

constexpr size_t kMostPassRecords = 64;

}  // namespace

NodeTiming::NodeTiming(Rank& rank, LaunchSelector& selector, const SelectedLaunch& selected, Result graph)
    : rank_(rank),
      selector_(selector),
      context_(selected.context),
      graph_(std::move(graph)),
      correlation_id_(selected.info.correlation_id),
      tracing_(activity_timer::start_nodes(context_.handle())) {}

void NodeTiming::finish(bool launched) {
  context_.lock()->launch_returned(launched);
  if (!tracing_) return;
  context_.lock()->settle(from_seconds(std::max(rank_.settings().lockstep_timeout_s / 2, 2.0)));
  std::map<uint64_t, std::vector<activity_timer::NodeRun>> by_node;
  for (auto& run : activity_timer::stop_nodes(context_.handle(), correlation_id_))
    by_node[run.node].push_back(std::move(run));

  for (const auto& [node, runs] : by_node) {
    Result result = graph_;
    Launch& launch = result.launch;
    launch.kernel = name_kernel(runs.front().symbol);
    if (!selector_.passes(launch.kernel)) continue;
    launch.grid = runs.front().grid;
    launch.block = runs.front().block;
    launch.shared_bytes = runs.front().shared_bytes;
    launch.nccl_calls.clear();
    result.sequence = selector_.number();
    result.revision = 1;
    result.slot = 0;
    result.status = Status::kTimingOnly;
    result.workload = Workload::kNode;
    result.note = "its graph could only be measured whole";
    result.replay_reason.clear();
    result.passes_total = 0;
    std::vector<double> durations;
    for (const auto& run : runs) {
      durations.push_back(run.duration_ns);
      if (result.samples.size() < kMostPassRecords)
        result.samples.push_back({result.samples.size(), 0, run.duration_ns});
    }
    std::ranges::sort(durations);
    result.metrics = {{std::string(kDurationMetric), "ns", durations[durations.size() / 2]}};
    rank_.send(std::move(result));
  }
}

}  // namespace prof
