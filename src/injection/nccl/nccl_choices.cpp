#include "injection/nccl/nccl_choices.h"

#include "model/limits.h"

namespace prof {

bool NcclChoices::add(const NcclChoice& choice) {
  const std::lock_guard lock(mutex_);
  if (choices_.size() >= limits::kNcclChoices && !choices_.contains(choice)) choices_.clear();
  return choices_.insert(choice).second;
}

std::vector<NcclChoice> NcclChoices::find(const NcclCall& call) const {
  const std::lock_guard lock(mutex_);
  std::vector<NcclChoice> found;
  for (auto next = choices_.lower_bound({call.communicator, call.operation, call.bytes});
       next != choices_.end() && next->communicator == call.communicator && next->operation == call.operation &&
       next->bytes == call.bytes;
       ++next) {
    found.push_back(*next);
  }
  return found;
}

}  // namespace prof
