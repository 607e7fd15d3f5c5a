#pragma once

#include <atomic>
#include <map>
#include <optional>
#include <string>

#include "injection/trace/call_numbers.h"
#include "injection/trace/graph_labels.h"
#include "injection/trace/range_sets.h"

namespace prof {

/// Finds the NVTX names of streams and contexts by CUPTI's ids, which is how activity records name them. Any thread may
/// use it.
class TrackNames {
 public:
  struct Names {
    std::map<uint32_t, std::string> streams;
    std::map<uint32_t, std::string> contexts;
    std::map<uint32_t, std::string> uuids;  ///< This has the GPU of each context.
  };

  void stream_created(CUcontext context, CUstream stream);
  /// Call it inside a driver call of that context.
  void note_context(const DriverCall& call);
  /// Keeps the last name of a stream or context that is about to be destroyed.
  void forget(const void* stream_or_context);
  Names now();

 private:
  struct Named {
    std::optional<const void*> handle;  ///< It is unset after destruction, and null for a default stream.
    std::string name;
  };

  Mutex mutex_{LockLevel::kTraceRecords};
  std::map<uint32_t, Named> streams_;
  std::map<uint32_t, Named> contexts_;
  std::map<uint32_t, std::string> uuids_;
};

/// The NCCL calls of a launch, each with its number.
struct NumberedCalls {
  std::vector<NcclCall> of_kernel;
  std::optional<GraphNumbers> of_graph;
};

/// All that a trace's labels need from before the trace. It follows the process from its start, also on standby. Any
/// thread may use it.
struct TraceLabels {
  /// Takes a callback that GraphLabels::follows.
  void on_node(CUpti_CallbackId id, const CUpti_GraphData& data);
  /// Counts the calls of the launch that the thread is making. Call it once for each launch, traced or not.
  NumberedCalls count_calls(const LaunchCall& launch, uint32_t context);

  GraphLabels graphs;
  RangeSets range_sets;
  CallNumbers numbers;
  TrackNames tracks;
  std::atomic<bool> has_captured_ranges = false;  ///< Some graph node was captured inside an NVTX range.
};

}  // namespace prof
