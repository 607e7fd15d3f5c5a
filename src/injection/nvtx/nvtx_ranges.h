#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <span>
#include <unordered_set>
#include <vector>

#include "filter/window.h"
#include "injection/support/mutex.h"
#include "model/filter_stats.h"

namespace prof {

/// The ranges that are open anywhere in the process: the start/end ranges, and the pushed ones of all threads.
/// NVTX is used before the agent has its settings, so until then everything is tracked.
class NvtxRanges {
 public:
  using Id = uint64_t;
  static constexpr Id kUntracked = 0;

  /// Returns `process_state().ranges`. ProcessState defines it.
  static NvtxRanges& instance();

  /// The window, which has to outlive the process's threads, numbers the ranges from now on.
  void configure(const Settings& settings, Window& window);
  bool stack_is_shared() const { return stack_is_shared_.load(std::memory_order_relaxed); }

  Id start(NvtxRange range);
  void end(Id id);
  /// Changes whenever the start/end ranges do.
  uint64_t open_version() const { return open_version_.load(std::memory_order_acquire); }
  std::vector<NvtxRange> open() const;

  /// The thread has pushed the last range of its stack. Sets that range's instance.
  Id push(std::span<NvtxRange> own_stack);
  void pop(Id id);
  /// Pops the innermost range of the domain, whichever thread pushed it. False if there is none.
  bool pop_any(const std::string& domain);
  bool is_pushed(Id id) const;
  /// Changes whenever the pushed ranges do.
  uint64_t stack_version() const { return stack_version_.load(std::memory_order_acquire); }
  std::vector<NvtxRange> stack() const;
  /// Whether the filter passes the ranges of all threads together.
  bool passes(const NvtxFilter& filter, std::span<const NvtxRange> open) const;

  /// The names that have been opened for the first time since the last call.
  std::vector<SeenRange> take_seen();

 private:
  friend struct ProcessState;  // For its fork handlers.

  std::vector<NvtxRange> list_open() const;
  void note(const NvtxRange& range, bool pushed);
  void erase_pushed(size_t index);

  mutable Mutex mutex_{LockLevel::kLeaf};
  Window* window_ = nullptr;
  std::atomic<bool> tracks_pushes_ = true;
  std::atomic<bool> stack_is_shared_ = false;
  std::map<Id, NvtxRange> open_;
  std::atomic<uint64_t> open_version_ = 0;
  std::vector<NvtxRange> stack_;
  std::vector<Id> stack_ids_;  ///< Beside `stack_`, and so rising.
  std::atomic<uint64_t> stack_version_ = 0;
  std::unordered_set<uint64_t> seen_keys_;
  std::vector<SeenRange> newly_seen_;
};

}  // namespace prof
