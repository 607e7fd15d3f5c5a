#pragma once

#include <map>
#include <optional>
#include <set>

#include "injection/cuda/driver.h"
#include "injection/seam/rank.h"
#include "injection/support/mutex.h"

namespace prof {

/// Keeps a copy of each loaded module, as CUPTI shows the code only during the load. `prof` later needs the modules
/// that got samples or instruction counts, to disassemble them. Any thread may use it.
class CubinKeeper {
 public:
  static CubinKeeper& instance() {
    static auto* const keeper = new CubinKeeper();
    return *keeper;
  }

  void loaded(CUcontext context, const ModuleImage& module);
  void unloading(CUcontext context, const ModuleImage& module);
  /// Sends the module with that checksum, unless it was not kept.
  void send(uint32_t checksum, MessageSink& sink);
  void send_once(uint32_t checksum, Rank& rank);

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
