#include "injection/trace/trace_labels.h"

#include <fmt/format.h>

#include "injection/annotations/process_state.h"
#include "injection/cuda/api.h"
#include "injection/support/per_thread.h"

namespace prof {

void TrackNames::stream_created(CUcontext context, CUstream stream) {
  constexpr size_t kMostStreams = 65536;
  uint32_t id = 0;
  if (api().cuptiGetStreamIdEx(context, stream, 0, &id) != CUPTI_SUCCESS) return;
  const std::lock_guard lock(mutex_);
  if (streams_.size() >= kMostStreams) streams_.erase(streams_.begin());
  streams_[id].handle = stream;
}

void TrackNames::note_context(const DriverCall& call) {
  stream_created(call.context, nullptr);
  CUdevice device = 0;
  CUuuid uuid{};
  std::string text;
  if (api().cuCtxGetDevice(&device) == CUDA_SUCCESS && api().cuDeviceGetUuid(&uuid, device) == CUDA_SUCCESS) {
    for (const char byte : uuid.bytes) text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  }
  const std::lock_guard lock(mutex_);
  contexts_[call.context_id].handle = call.context;
  uuids_.try_emplace(call.context_id, std::move(text));
}

void TrackNames::forget(const void* stream_or_context) {
  const std::lock_guard lock(mutex_);
  for (auto* named : {&streams_, &contexts_}) {
    for (auto& [id, each] : *named) {
      if (each.handle == stream_or_context)
        each = {std::nullopt, process_state().registry.name_of(stream_or_context).value_or("")};
    }
  }
}

TrackNames::Names TrackNames::now() {
  const auto names_of = [](const std::map<uint32_t, Named>& all) {
    std::map<uint32_t, std::string> names;
    for (const auto& [id, each] : all)
      names[id] = each.handle ? process_state().registry.name_of(*each.handle).value_or("") : each.name;
    return names;
  };
  const std::lock_guard lock(mutex_);
  return {names_of(streams_), names_of(contexts_), uuids_};
}

void TraceLabels::on_node(CUpti_CallbackId id, const CUpti_GraphData& data) {
  if (id == CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED) return graphs.on_cloned(data.node, data.originalNode);
  GraphLabels::Label label{per_thread<NvtxThread>().nccl().traced(), range_sets.find(range_sets.current())};
  if (label.ranges) has_captured_ranges = true;
  graphs.on_created(data.node, std::move(label));
}

NumberedCalls TraceLabels::count_calls(const LaunchCall& launch, uint32_t context) {
  NumberedCalls calls;
  const NcclCalls& nccl = per_thread<NvtxThread>().nccl();
  if (auto of_graph = launch.graph != nullptr ? graphs.calls_of(launch.graph) : nullptr) {
    calls.of_graph = numbers.number(std::move(of_graph), context);
  } else if (!nccl.current().empty() && !is_captured(launch.stream)) {  // Captured calls count when the graph runs.
    calls.of_kernel = nccl.traced();
    numbers.number(calls.of_kernel, context, nccl.group_number());
  }
  return calls;
}

}  // namespace prof
