#pragma once

#include <functional>
#include <optional>

#include "injection/seam/gpu_context.h"
#include "passes/work_model.h"

namespace prof {

/// Asks for a pass on a launch that is about to be made.
struct PassRequest {
  WorkKey work = 0;
  uint64_t index = 0;  ///< The launch's number among those that the process has selected.
  uint32_t correlation_id = 0;
  CUstream stream = nullptr;
  /// The launch call may wait for the kernel, as it does in an auto range: the kernel needs nothing more of this
  /// thread.
  bool may_block = true;
  bool replayed = false;  ///< Kernel replay makes the other passes straight after this one.
  bool flushes_caches = false;
  bool begins_range = false;   ///< The pass stays open for all that is launched until the program's range ends.
  uint64_t symbol = 0;         ///< The stable hash of the kernel's mangled name.
  bool may_be_sliced = false;  ///< Another process of the job runs on this GPU.
  Traits traits;
  std::optional<Place> place;
  /// Says how a batch that is being planned should treat the launches of other work, which has no result yet.
  std::function<PassScheduler::Use(WorkKey)> use_of;

  /// True if the launch can share a Start and Stop of the counters with others.
  bool can_join_batch() const { return may_block && !replayed && !flushes_caches; }
};

}  // namespace prof
