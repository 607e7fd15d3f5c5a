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

/// Tracks the NVTX ranges that are open in the whole process: the start/end ranges, and the pushed ranges of all
/// threads. Pushes are tracked until the settings arrive, and afterwards only if the options need them.
class NvtxRanges {
 public:
  using Id = uint64_t;
  static constexpr Id kUntracked = 0;

  /// Applies the settings. The window numbers the ranges from now on, until the next call of either function.
  void configure(const Settings& settings, Window& window);
  /// Goes on tracking all pushes, as the next capture may need to know the ranges that it begins in.
  void stand_by();
  /// Returns true if --nvtx-push-pop-scope gives all threads one stack.
  bool stack_is_shared() const { return stack_is_shared_.load(std::memory_order_relaxed); }

  Id start(NvtxRange range);
  void end(Id id);
  /// Returns a number that changes whenever the start/end ranges do.
  uint64_t open_version() const { return open_version_.load(std::memory_order_acquire); }
  std::vector<NvtxRange> open() const;

  /// Adds the range that a thread has just pushed onto its own stack, and sets that range's instance number.
  Id push(std::span<NvtxRange> own_stack);
  void pop(Id id);
  /// Pops the innermost range of the domain, whichever thread pushed it. Returns false if there is none.
  bool pop_any(const std::string& domain);
  bool is_pushed(Id id) const;
  /// Returns a number that changes whenever the pushed ranges do.
  uint64_t stack_version() const { return stack_version_.load(std::memory_order_acquire); }
  std::vector<NvtxRange> stack() const;
  /// Returns true if the filter passes the pushed ranges of all threads, taken together.
  bool passes(const NvtxFilter& filter, std::span<const NvtxRange> open) const;

  /// Returns the ranges first seen since the last call. They help to explain a filter that matches nothing.
  std::vector<SeenRange> take_seen();

 private:
  friend struct ProcessState;  // For its fork handlers.

  std::vector<NvtxRange> list_open() const;
  void note_seen(const NvtxRange& range, bool pushed);
  void erase_pushed(size_t index);

  mutable Mutex mutex_{LockLevel::kLeaf};
  Window* window_ = nullptr;
  std::atomic<bool> tracks_pushes_ = true;
  std::atomic<bool> stack_is_shared_ = false;
  std::map<Id, NvtxRange> open_;
  std::atomic<uint64_t> open_version_ = 0;
  std::vector<NvtxRange> stack_;
  std::vector<Id> stack_ids_;  ///< The id of each range in `stack_`, in rising order.
  std::atomic<uint64_t> stack_version_ = 0;
  std::unordered_set<uint64_t> seen_keys_;
  std::vector<SeenRange> newly_seen_;
};

}  // namespace prof
