#pragma once

#include <atomic>
#include <map>
#include <vector>

#include "injection/support/mutex.h"
#include "model/timing.h"

namespace prof {

/// Times the NVTX ranges of all threads for --trace, by this process's steady clock. Any thread may use it.
class RangeLog {
 public:
  /// A log that is off ignores every range.
  explicit RangeLog(bool is_on) : is_on_(is_on) {}

  /// `id` has to be unique among the process's ranges of that kind.
  void open(TraceEvent::Kind kind, uint64_t id, const NvtxRange& range);
  void close(TraceEvent::Kind kind, uint64_t id);
  /// Returns an id for a push/pop range, as NVTX gives those none.
  uint64_t next_id() { return is_on_ ? ++last_id_ : 0; }

  /// Returns the ranges that have ended since the last call. If `last`, it first ends those that are open.
  std::vector<TraceEvent> take(bool last);
  uint64_t dropped() const { return dropped_; }

 private:
  friend struct ProcessState;  // For its fork handlers.

  std::atomic<bool> is_on_;
  std::atomic<uint64_t> last_id_ = 0;
  std::atomic<uint64_t> dropped_ = 0;
  Mutex mutex_{LockLevel::kLeaf};
  std::map<std::pair<TraceEvent::Kind, uint64_t>, TraceEvent> open_;
  std::vector<TraceEvent> ended_;
  bool is_read_ = false;  ///< Until the first `take` the log is kept small, as the process may never become a rank.
};

}  // namespace prof
