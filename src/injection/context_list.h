#pragma once

#include <algorithm>
#include <deque>
#include <vector>

#include "injection/backend/cuda_context.h"
#include "injection/context/context.h"
#include "injection/launch/device_group.h"
#include "injection/support/per_thread.h"

namespace prof {

/// The Context of each CUDA context in which the program has made a call. Any thread may use it.
class ContextList {
 public:
  explicit ContextList(Rank& rank) : rank_(rank) {}

  /// Returns null for a null handle. `id` is CUPTI's number for the context.
  Context* find_or_add(CUcontext handle, uint32_t id) {
    Context*& latest = per_thread_and_capture<Context*>();
    if (latest != nullptr && latest->handle() == handle && !latest->is_destroyed()) [[likely]] {
      return latest;
    }
    return handle != nullptr ? latest = look_up(handle, id) : nullptr;
  }

  /// Returns the contexts that have not been destroyed.
  std::vector<Context*> live() {
    const std::lock_guard lock(mutex_);
    std::vector<Context*> live;
    for (Context& context : contexts_) {
      if (!context.is_destroyed()) live.push_back(&context);
    }
    return live;
  }

  void mark_all_destroyed() {
    for (Context* context : live()) context->mark_destroyed();
  }

  /// Returns true if the test holds for any context, destroyed ones included.
  bool any_of(bool (Context::*test)() const) {
    const std::lock_guard lock(mutex_);
    return std::ranges::any_of(contexts_, test);
  }

  /// Adds the launch counts of all contexts, destroyed ones included.
  void add_to(Coverage& coverage) {
    const std::lock_guard lock(mutex_);
    for (Context& context : contexts_) context.works().add_to(coverage);
  }

 private:
  Context* look_up(CUcontext handle, uint32_t id) {
    const std::lock_guard lock(mutex_);
    const auto known = std::ranges::find_if(
        contexts_, [&](const Context& context) { return context.handle() == handle && !context.is_destroyed(); });
    Context& context =
        known != contexts_.end() ? *known : contexts_.emplace_back(id, make_cuda_context(handle, id, rank_), rank_);
    per_thread_and_capture<DeviceGroup>().note_context(context);
    return &context;
  }

  Rank& rank_;
  Mutex mutex_{LockLevel::kContextList};
  std::deque<Context> contexts_;  ///< Destroyed ones stay, as threads keep pointers to them.
};

}  // namespace prof
