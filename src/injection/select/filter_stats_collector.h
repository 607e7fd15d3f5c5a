#pragma once

#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <unordered_set>

#include "model/filter_stats.h"

namespace prof {

/// Notes what the process launches and why that is not selected, until something is. Any thread may use it.
class FilterStatsCollector {
 public:
  bool closed() const { return closed_.load(std::memory_order_relaxed); }
  /// A result has been opened, so there will be nothing to explain.
  void close() { closed_ = true; }

  void count(RejectReason hurdle, uint64_t launches = 1) {
    if (!closed()) stopped_[static_cast<size_t>(hurdle)].fetch_add(launches, std::memory_order_relaxed);
  }
  void note(const KernelName& kernel);
  bool wants_other_thread_match() const { return !closed() && !other_thread_.load(std::memory_order_relaxed); }
  void note_other_thread_match() { other_thread_ = true; }

  /// What has come since the last answer. Unless `last`, nothing if only the counts have grown.
  std::optional<FilterStats> take(bool last);

 private:
  std::atomic<bool> closed_ = false;
  std::array<std::atomic<uint64_t>, kHurdles> stopped_{};
  std::atomic<bool> other_thread_ = false;

  std::mutex mutex_;
  std::unordered_set<uint64_t> known_kernels_;
  size_t name_bytes_ = 0;
  std::vector<KernelName> new_kernels_;
  FilterStats told_;  ///< Without names.
};

}  // namespace prof
