#include "injection/nccl/nccl_choices.h"

#include "model/limits.h"

namespace prof {

NcclChoices& NcclChoices::instance() {
  static auto* const choices = new NcclChoices;  // NCCL may be used during exit.
  return *choices;
}

void NcclChoices::add(const NcclChoice& choice) {
  {
    const std::lock_guard lock(mutex_);
    if (choices_.contains(choice)) return;
    if (choices_.size() >= limits::kNcclChoices) choices_.clear();
    choices_.insert(choice);
  }
  if (const auto announce = on_news.load()) announce(choice);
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
