#pragma once

#include <map>
#include <optional>

#include "injection/cuda/driver.h"
#include "injection/support/mutex.h"

namespace prof {

/// Tells which calls destroy a context. It counts the retains of each primary context, as releasing one usually only
/// lowers that count. Any thread may use it.
class ContextLifetimes {
 public:
  /// These follow a call of kind kCreateContext: on entry, and once it has succeeded.
  void creating(CallId id, const void* parameters);
  void created(CallId id, const void* parameters);

  /// Follows the entry to a call of kind kReleaseContext, and returns the context that the call will destroy, if any.
  /// The handle is null for a primary context whose creation we did not see.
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
