#pragma once

#include <algorithm>
#include <set>
#include <vector>

#include "injection/support/mutex.h"
#include "model/launch.h"
#include "model/limits.h"

namespace prof {

/// Remembers the algorithms and protocols that NCCL has reported to its profiler plugin. Any thread may use it.
class NcclChoices {
 public:
  /// Returns false if the choice is already known.
  bool add(const NcclChoice& choice) {
    const std::lock_guard lock(mutex_);
    if (choices_.size() >= limits::kNcclChoices && !choices_.contains(choice)) choices_.clear();
    return choices_.insert(choice).second;
  }

  std::vector<NcclChoice> all() const {
    const std::lock_guard lock(mutex_);
    return {choices_.begin(), choices_.end()};
  }

  /// Returns the choices for calls with this one's communicator, operation and size.
  std::vector<NcclChoice> find(const NcclCall& call) const {
    const auto is_for_call = [&](const NcclChoice& choice) {
      return choice.communicator == call.communicator && choice.operation == call.operation &&
             choice.bytes == call.bytes;
    };
    const std::lock_guard lock(mutex_);
    const auto first = choices_.lower_bound({call.communicator, call.operation, call.bytes});
    return {first, std::find_if_not(first, choices_.end(), is_for_call)};
  }

 private:
  friend struct ProcessState;  // For its fork handlers.

  mutable Mutex mutex_{LockLevel::kLeaf};
  std::set<NcclChoice> choices_;
};

}  // namespace prof
