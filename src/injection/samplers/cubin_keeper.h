#pragma once

#include <map>
#include <optional>
#include <set>

#include "injection/cuda/driver.h"
#include "injection/link/supervisor_client.h"
#include "injection/support/mutex.h"

namespace prof {

/// Copies of the loaded modules, from which `prof` gets those that turn out to have counted instructions.
/// Any thread may use it.
class CubinKeeper {
 public:
  static CubinKeeper& instance();

  void loaded(CUcontext context, const ModuleImage& module);
  void unloading(CUcontext context, const ModuleImage& module);
  /// Once for each checksum. Nothing if there is no such module.
  void send(uint32_t checksum, SupervisorClient& head);

 private:
  struct Copy {
    std::string bytes;
    std::optional<uint32_t> checksum;
  };

  Mutex mutex_{LockLevel::kCubins};
  std::map<std::pair<CUcontext, uint32_t>, Copy> copies_;
  size_t kept_bytes_ = 0;
  std::set<uint32_t> sent_;
};

}  // namespace prof
