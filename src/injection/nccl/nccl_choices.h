#pragma once

#include <set>
#include <vector>

#include "injection/support/mutex.h"
#include "model/launch.h"

namespace prof {

/// Remembers the algorithms and protocols that NCCL has reported to its profiler plugin. Any thread may use it.
class NcclChoices {
 public:
  /// Returns false if the choice is already known.
  bool add(const NcclChoice& choice);
  /// Returns the choices for calls with this one's communicator, operation and size.
  std::vector<NcclChoice> find(const NcclCall& call) const;

 private:
  friend struct ProcessState;  // For its fork handlers.

  mutable Mutex mutex_{LockLevel::kLeaf};
  std::set<NcclChoice> choices_;
};

}  // namespace prof
