#pragma once

#include <map>
#include <optional>

#include "injection/cuda/driver.h"
#include "injection/support/mutex.h"

namespace prof {

/// Knows which calls destroy a context. Releasing a primary one usually only lowers a count. Any thread may use it.
class ContextLifetimes {
 public:
  /// For calls of kind kCreateContext: on entry, and once one has succeeded.
  void creating(CallId id, const void* parameters);
  void created(CallId id, const void* parameters);

  /// On entry to a call of kind kReleaseContext: the context that it destroys, if any. Null if that is a primary
  /// context whose handle was never seen.
  std::optional<CUcontext> releasing(CallId id, const void* parameters);

 private:
  struct Primary {
    CUcontext handle = nullptr;
    int retains = 0;
  };

  Mutex mutex_{LockLevel::kLeaf};
  std::map<CUdevice, Primary> primaries_;
};

}  // namespace prof
