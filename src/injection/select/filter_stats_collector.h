#pragma once

#include <array>
#include <atomic>
#include <optional>
#include <unordered_set>

#include "injection/support/mutex.h"
#include "model/filter_stats.h"

namespace prof {

/// Notes what the process launches and which filter rejects it, so that `prof` can explain a run with no results.
/// Any thread may use it.
class FilterStatsCollector {
 public:
  bool closed() const { return closed_.load(std::memory_order_relaxed); }
  /// Stops collecting: a result has been opened, so there will be nothing to explain.
  void close() { closed_ = true; }

  void count(RejectReason reason, uint64_t launches = 1) {
    if (!closed()) rejected_[static_cast<size_t>(reason)].fetch_add(launches, std::memory_order_relaxed);
  }
  void note(const KernelName& kernel);
  bool wants_other_thread_match() const { return !closed() && !other_thread_.load(std::memory_order_relaxed); }
  void note_other_thread_match() { other_thread_ = true; }

  /// Returns what is new since the last call. Unless it is the `last`, counts that have merely grown are held back.
  std::optional<FilterStats> take(bool last);

 private:
  std::atomic<bool> closed_ = false;
  std::array<std::atomic<uint64_t>, kRejectReasons> rejected_{};
  std::atomic<bool> other_thread_ = false;

  Mutex mutex_{LockLevel::kFilterStats};
  std::unordered_set<uint64_t> known_kernels_;
  size_t name_bytes_ = 0;
  std::vector<KernelName> new_kernels_;
  FilterStats sent_;  ///< It holds only the counts.
};

}  // namespace prof
