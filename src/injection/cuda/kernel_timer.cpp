#include "injection/cuda/kernel_timer.h"

#include <atomic>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "injection/cuda/api.h"
#include "injection/support/mutex.h"
#include "model/limits.h"

namespace prof::activity_timer {
namespace {

constexpr size_t kBufferBytes = size_t{256} << 10;
constexpr size_t kMostNodeRuns = 65536;

struct Records {
  Mutex mutex{LockLevel::kLeaf};
  /// The key is correlation id, name and start, as CUPTI's helper kernels and a graph's nodes share a launch's id.
  std::map<std::tuple<uint32_t, uint64_t, uint64_t>, double> durations_ns;
  std::multimap<uint32_t, NodeRun> nodes;  ///< The key is the correlation id, or 0 inside a conditional node.
  std::atomic<bool> has_traced_nodes = false;
  std::atomic<bool> follows_own_trace = false;
  std::set<CUcontext> timing;  ///< The contexts that are between `start` and `stop`.
  std::atomic<Conflict> conflict = Conflict::kNone;
};

Records& records() {
  static auto* const instance = new Records();
  return *instance;
}

void keep_node(const CUpti_ActivityKernel9& kernel) {
  const auto size = [](int x, int y, int z) {
    return Dim3{static_cast<uint32_t>(x), static_cast<uint32_t>(y), static_cast<uint32_t>(z)};
  };
  if (kernel.graphNodeId == 0 || records().nodes.size() >= kMostNodeRuns) return;
  records().nodes.emplace(
      kernel.correlationId,
      NodeRun{kernel.graphNodeId, kernel.name, size(kernel.gridX, kernel.gridY, kernel.gridZ),
              size(kernel.blockX, kernel.blockY, kernel.blockZ), static_cast<uint32_t>(kernel.dynamicSharedMemory),
              static_cast<double>(kernel.end - kernel.start)});
}

void keep(const CUpti_Activity* record) {
  const CUpti_ActivityKind kind = record != nullptr ? record->kind : CUPTI_ACTIVITY_KIND_INVALID;
  const bool of_node = kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL && records().has_traced_nodes;
  if (!of_node && kind != CUPTI_ACTIVITY_KIND_KERNEL) {
    if (record == nullptr || !records().follows_own_trace) records().conflict = Conflict::kWeTookOver;
    return;
  }
  const auto& kernel = *reinterpret_cast<const CUpti_ActivityKernel9*>(record);  // Later versions only append.
  if (kernel.name == nullptr || kernel.start == 0 || kernel.end <= kernel.start) return;
  const std::lock_guard lock(records().mutex);
  if (of_node) return keep_node(kernel);
  auto& durations = records().durations_ns;
  durations[{kernel.correlationId, stable_hash(kernel.name), kernel.start}] =
      static_cast<double>(kernel.end - kernel.start);
  if (durations.size() > 16 * limits::kBatchLaunches) durations.erase(durations.begin());
}

}  // namespace

void follow_own_trace() { records().follows_own_trace = true; }

void start(CUcontext context) {
  if (conflict() == Conflict::kWeGaveWay) return;
  // This fails while the program traces kernels concurrently. So ask it first, and then leave its callbacks alone.
  if (api().cuptiActivityEnableContext(context, CUPTI_ACTIVITY_KIND_KERNEL) != CUPTI_SUCCESS) {
    records().conflict = Conflict::kWeGaveWay;
    return;
  }
  receive_activity(kBufferBytes, keep);  // A trace may have had the records meanwhile.
  const std::lock_guard lock(records().mutex);
  records().timing.insert(context);
}

void stop(CUcontext context) {
  if (const std::lock_guard lock(records().mutex); records().timing.erase(context) == 0) return;
  api().cuptiActivityDisableContext(context, CUPTI_ACTIVITY_KIND_KERNEL);
  api().cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}

Conflict conflict() { return records().conflict; }

bool is_program_tracing(CUcontext context) {
  if (conflict() != Conflict::kNone) return true;
  if (api().cuptiActivityEnableContext(context, CUPTI_ACTIVITY_KIND_KERNEL) != CUPTI_SUCCESS) return true;
  api().cuptiActivityDisableContext(context, CUPTI_ACTIVITY_KIND_KERNEL);
  return false;
}

std::optional<double> take_ns(uint32_t correlation_id, uint64_t name) {
  const std::lock_guard lock(records().mutex);
  auto& durations = records().durations_ns;
  const auto earliest = durations.lower_bound({correlation_id, name, 0});
  if (earliest == durations.upper_bound({correlation_id, name, UINT64_MAX})) return std::nullopt;
  return durations.extract(earliest).mapped();
}

bool start_nodes(CUcontext context) {
  start(context);  // This finds out whether the program is tracing.
  stop(context);
  if (conflict() == Conflict::kWeGaveWay) return false;
  records().has_traced_nodes = true;
  return api().cuptiActivityEnableContext(context, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) == CUPTI_SUCCESS;
}

std::vector<NodeRun> stop_nodes(CUcontext context, uint32_t correlation_id) {
  api().cuptiActivityDisableContext(context, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
  api().cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
  const std::lock_guard lock(records().mutex);
  std::vector<NodeRun> runs;
  for (auto& [id, run] : std::exchange(records().nodes, {})) {
    if (id == 0 || id == correlation_id) runs.push_back(std::move(run));
  }
  return runs;
}

}  // namespace prof::activity_timer
