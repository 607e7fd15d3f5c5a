#pragma once

#include <atomic>
#include <memory>
#include <unordered_map>

#include "filter/selection.h"
#include "injection/api.h"
#include "injection/census_taker.h"

namespace prof {

/// Remembers, for one thread, which function handles pass -k, so that a launch costs a lookup and no name is read.
class KernelCache {
 public:
  /// Handles may be reused after a module is unloaded.
  static void invalidate_all() { generation_.fetch_add(1, std::memory_order_release); }

  /// Null if the kernel is not selected. Valid until the next call.
  const KernelName* selected(CUfunction function, const char* symbol, const Selection& selection, CensusTaker& census);

 private:
  struct Entry {
    const char* symbol = nullptr;
    std::unique_ptr<KernelName> name;
  };

  static inline std::atomic<uint64_t> generation_ = 0;
  uint64_t seen_generation_ = 0;
  std::unordered_map<CUfunction, Entry> entries_;
};

}  // namespace prof
