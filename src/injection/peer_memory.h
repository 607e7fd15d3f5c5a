#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <optional>
#include <set>

#include "injection/driver_calls.h"
#include "model/message.h"

namespace prof {

/// Knows which device addresses belong to another process or GPU, and so which launches communicate.
/// It sees only pointers among a kernel's arguments, not ones that the kernel loads from memory.
class PeerMemory {
 public:
  /// For a call of kind kShareMemory that has succeeded. Returns what the head has to be told.
  std::optional<MemoryExported> observe(CUpti_CallbackId id, const void* parameters);

  /// Nothing if the launch's arguments stay on its own device.
  std::optional<Group> group_of(const LaunchCall& call, int device) const;

 private:
  struct Region {
    size_t size = 0;
    uint64_t handle = Group::kUnknownOwner;
  };

  mutable std::mutex mutex_;
  std::map<CUdeviceptr, Region> regions_;
  std::set<CUmemGenericAllocationHandle> imports_;
  bool peer_access_ = false;
};

}  // namespace prof
