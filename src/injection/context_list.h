#pragma once

#include <deque>
#include <vector>

#include "injection/context/context.h"

namespace prof {

/// The Context of each CUDA context in which the program has made a call. Any thread may use it.
class ContextList {
 public:
  explicit ContextList(Rank& rank) : rank_(rank) {}

  /// Returns null for a null handle. `id` is CUPTI's number for the context.
  Context* find_or_add(CUcontext handle, uint32_t id) {
    if (latest_ != nullptr && latest_->handle() == handle && !latest_->is_destroyed()) [[likely]] {
      return latest_;
    }
    return handle != nullptr ? look_up(handle, id) : nullptr;
  }
  /// Returns the contexts that have not been destroyed.
  std::vector<Context*> live();
  void mark_all_destroyed();
  /// Adds the launch counts of all contexts, destroyed ones included.
  void add_to(Coverage& coverage);

 private:
  Context* look_up(CUcontext handle, uint32_t id);

  static inline thread_local Context* latest_ = nullptr;

  Rank& rank_;
  Mutex mutex_{LockLevel::kContextList};
  std::deque<Context> contexts_;  ///< Destroyed ones stay, as threads keep pointers to them.
};

}  // namespace prof
