#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <utility>
#include <vector>

#include "base/thread_id.h"
#include "injection/support/mutex.h"
#include "injection/support/published.h"
#include "model/limits.h"
#include "model/timing.h"

namespace prof {

/// Times the NVTX ranges of all threads for --trace, by this process's steady clock. Any thread may use it.
class RangeLog {
 public:
  /// A log that is off ignores every range.
  explicit RangeLog(bool is_on) : is_on_(is_on) {}

  /// Says on the thread that has just opened a range whether to log it.
  using Test = std::function<bool()>;
  /// The test has to last until `reset` has returned true. The ranges that have ended by now are dropped.
  void filter(const Test& test) {
    test_.publish(&test);
    const std::lock_guard lock(mutex_);
    ended_.clear();
  }
  void turn_on() { is_on_ = true; }
  void turn_off() { is_on_ = false; }
  /// Turns the log off, and forgets its ranges and its test. Returns false while a thread is still in that test.
  bool reset() {
    is_on_ = false;
    test_.withdraw();
    const std::lock_guard lock(mutex_);
    open_.clear();
    ended_ = std::vector<TraceEvent>();
    dropped_ = 0;
    return test_.is_unused();
  }

  /// `id` has to be unique among the process's ranges of that kind.
  void open(TraceEvent::Kind kind, uint64_t id, const NvtxRange& range) {
    if (!is_on_) return;
    if (const auto test = test_.use(); test && !(*test)()) return;
    static thread_local auto thread = static_cast<uint32_t>(thread_id());
    TraceEvent event{kind, thread, range.name.substr(0, limits::kNvtxNameBytes), range.domain};
    const std::lock_guard lock(mutex_);
    if (open_.size() + ended_.size() >= (is_read_ ? limits::kWaitingTraceEvents : limits::kOpenNvtxRanges)) {
      ++dropped_;
      return;
    }
    event.start_ns = to_nanoseconds(Clock::now());
    open_.try_emplace({kind, id}, std::move(event));
  }

  void close(TraceEvent::Kind kind, uint64_t id) {
    if (!is_on_) return;
    const int64_t now_ns = to_nanoseconds(Clock::now());
    const std::lock_guard lock(mutex_);
    auto range = open_.extract({kind, id});
    if (!range) return;
    range.mapped().duration_ns = now_ns - range.mapped().start_ns;
    ended_.push_back(std::move(range.mapped()));
  }

  /// Returns an id for a push/pop range, as NVTX gives those none.
  uint64_t next_id() { return is_on_ ? ++last_id_ : 0; }

  /// Returns the ranges that have ended since the last call. If `last`, it first ends those that are open.
  std::vector<TraceEvent> take(bool last) {
    const std::lock_guard lock(mutex_);
    const int64_t now_ns = to_nanoseconds(Clock::now());
    is_read_ = true;
    for (auto& [id, range] : last ? std::exchange(open_, {}) : decltype(open_)()) {
      range.duration_ns = now_ns - range.start_ns;
      ended_.push_back(std::move(range));
    }
    return std::exchange(ended_, {});
  }

  uint64_t dropped() const { return dropped_; }

 private:
  friend struct ProcessState;  // For its fork handlers.

  std::atomic<bool> is_on_;
  Published<const Test> test_;
  std::atomic<uint64_t> last_id_ = 0;
  std::atomic<uint64_t> dropped_ = 0;
  Mutex mutex_{LockLevel::kLeaf};
  std::map<std::pair<TraceEvent::Kind, uint64_t>, TraceEvent> open_;
  std::vector<TraceEvent> ended_;
  bool is_read_ = false;  ///< Until the first `take` the log is kept small, as the process may never become a rank.
};

}  // namespace prof
