#pragma once

#include <atomic>
#include <map>
#include <vector>

#include "injection/support/mutex.h"
#include "model/timing.h"

namespace prof {

/// Under --trace, the NVTX ranges of all threads, timed by this process's steady clock. Any thread may use it.
class RangeLog {
 public:
  using Id = uint64_t;

  /// Null unless the process is being traced.
  static RangeLog* instance();

  /// 0 if there is no room for it.
  Id open(TraceEvent::Kind kind, const NvtxRange& range);
  void close(Id id);
  /// For start/end ranges, which the program knows by another number.
  void start(uint64_t handle, const NvtxRange& range);
  void end(uint64_t handle);

  /// The ranges that have ended since the last call. At `last`, the open ones end too.
  std::vector<TraceEvent> take(bool last);
  uint64_t dropped() const { return dropped_; }

 private:
  RangeLog();

  Mutex mutex_{LockLevel::kLeaf};
  Id last_id_ = 0;
  std::map<Id, TraceEvent> open_;
  std::map<uint64_t, Id> started_;
  std::vector<TraceEvent> ended_;
  std::atomic<uint64_t> dropped_ = 0;
  bool is_read_ = false;  ///< Until then there is less room, as the process may never become a rank.
  std::atomic<bool> forked_ = false;
};

}  // namespace prof
