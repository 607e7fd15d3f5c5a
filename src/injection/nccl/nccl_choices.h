#pragma once

#include <atomic>
#include <set>
#include <vector>

#include "injection/support/mutex.h"
#include "model/launch.h"

namespace prof {

/// The algorithms and protocols that NCCL has told its profiler plugin of.
///
/// It tells after the launch has returned, or else from a host function that the kernel waits for. So `add` must not
/// call CUDA, or take a lock that a launch holds.
class NcclChoices {
 public:
  static NcclChoices& instance();
  /// Called for a choice that is not remembered, if set.
  static inline std::atomic<void (*)(const NcclChoice&)> on_news = nullptr;

  void add(const NcclChoice& choice);
  /// Those for calls like this one.
  std::vector<NcclChoice> find(const NcclCall& call) const;

 private:
  mutable Mutex mutex_{LockLevel::kLeaf};
  std::set<NcclChoice> choices_;
};

}  // namespace prof
