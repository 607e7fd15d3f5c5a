#include "injection/context_list.h"

#include <algorithm>

#include "injection/backend/cuda_context.h"
#include "injection/launch/device_group.h"
#include "injection/support/per_thread.h"

namespace prof {

Context* ContextList::look_up(CUcontext handle, uint32_t id) {
  const std::lock_guard lock(mutex_);
  const auto known = std::ranges::find_if(
      contexts_, [&](const Context& context) { return context.handle() == handle && !context.is_destroyed(); });
  latest_ = known != contexts_.end() ? &*known : &contexts_.emplace_back(id, make_cuda_context(handle, rank_), rank_);
  per_thread<DeviceGroup>().note_context(*latest_);
  return latest_;
}

std::vector<Context*> ContextList::live() {
  const std::lock_guard lock(mutex_);
  std::vector<Context*> live;
  for (Context& context : contexts_) {
    if (!context.is_destroyed()) live.push_back(&context);
  }
  return live;
}

void ContextList::mark_all_destroyed() {
  for (Context* context : live()) context->mark_destroyed();
}

void ContextList::add_to(Coverage& coverage) {
  const std::lock_guard lock(mutex_);
  for (Context& context : contexts_) context.works().add_to(coverage);
}

}  // namespace prof
