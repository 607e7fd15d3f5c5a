#pragma once

#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "base/clock.h"

namespace prof {

/// The agent's lock order, outermost first. A thread may wait for a mutex only if its level comes after those of all
/// the mutexes that the thread holds. Sanitizer and Dev builds check that.
///
/// Any driver or CUPTI call may re-enter the agent on the same thread, to report a loaded module or to exchange an
/// activity buffer. Those callbacks lock kCubins and later levels, so make such calls only under earlier levels.
enum class LockLevel {
  kPythonFrames,    ///< FrameReader runs Python, whose finalizers may call CUDA.
  kCaptureSetUp,    ///< Standby builds or takes apart a capture, which the process's exit has to wait for.
  kHousekeeping,    ///< RankProfiler holds it for a whole round of its own thread, to detach CUPTI, and at exit.
  kTopSwitch,       ///< RankProfiler ends the trace of --top, and has the measuring begin.
  kCoverage,        ///< RankProfiler gathers the launch counts of all contexts and sends them.
  kContext,         ///< A Context starts and stops its counters. A thread never holds two of these.
  kContextList,     ///< ContextList reads the work table of each of its contexts.
  kTraceSending,    ///< Tracer flushes CUPTI's buffers and sends their records.
  kGraphs,          ///< Graphs records and awaits the events that keep a graph's launches in order.
  kSassConfig,      ///< InstructionCounter configures CUPTI for a device.
  kActiveRanges,    ///< ActiveRanges reads the NVTX ranges.
  kFilterStats,     ///< FilterStatsCollector takes the names of new NVTX ranges.
  kUnheldLaunches,  ///< UnheldLaunches sends its counts, which no later arrival may overtake.
  kCubins,          ///< CubinKeeper sends a module's code.
  kTraceRecords,    ///< Tracer looks up NVTX names and NCCL's choices for its records.
  kTopRecord,       ///< TopSelection sends its record, which no earlier one may overtake.
  kLinkReading,     ///< One thread at a time reads the messages from `prof` and delivers them.
  kStandby,         ///< Standby changes its phase, and says so in the same order.
  kStartHold,       ///< StartHold reports a position, which no earlier one may overtake.
  kLinkSending,     ///< One thread at a time sends to `prof`, and notes a failure.
  kLeaf,            ///< Every other mutex: its holder takes no further one.
};

/// Tracks whether the calling thread holds one mutex. The mutex is named by the place where it is constructed.
class LockOrderCheck {
 public:
  constexpr LockOrderCheck(LockLevel level, const char* file, int line) : level_(level), file_(file), line_(line) {}

  /// Aborts, with the names of both mutexes, if waiting for this one would break the order.
  void before_wait() const {
    for (const LockOrderCheck* held = newest_held_; held != nullptr; held = held->held_before_) {
      if (held->level_ < level_) continue;
      std::fprintf(stderr, "prof broke its lock order: it waits for the mutex of %s:%d while it holds that of %s:%d\n",
                   file_, line_, held->file_, held->line_);
      std::abort();
    }
  }
  void locked() { held_before_ = std::exchange(newest_held_, this); }
  void unlocking() {
    LockOrderCheck** link = &newest_held_;
    while (*link != this) link = &(*link)->held_before_;
    *link = held_before_;
  }

 private:
  static inline thread_local LockOrderCheck* newest_held_ = nullptr;
  LockLevel level_;
  const char* file_;
  int line_;
  LockOrderCheck* held_before_ = nullptr;  ///< The mutexes that a thread holds form a list, newest first.
};

struct NoLockOrderCheck {
  constexpr NoLockOrderCheck(LockLevel /*level*/, const char* /*file*/, int /*line*/) {}
  void before_wait() const {}
  void locked() {}
  void unlocking() {}
};

/// A standard mutex with a place in the lock order. Use it as Mutex or TimedMutex.
template <class Plain, class Check>
class OrderedMutex {
 public:
  constexpr explicit OrderedMutex(LockLevel level, const char* file = __builtin_FILE(),
                                  int line = __builtin_LINE()) noexcept
      : check_(level, file, line) {}

  void lock() {
    check_.before_wait();
    plain_.lock();
    check_.locked();
  }
  /// This cannot deadlock, so it is allowed at any level.
  bool try_lock() { return plain_.try_lock() && (check_.locked(), true); }
  /// Waits by the system clock, as ThreadSanitizer does not know the call that waits by the steady one.
  bool try_lock_for(Duration timeout) {
    check_.before_wait();
    return plain_.try_lock_until(std::chrono::system_clock::now() + timeout) && (check_.locked(), true);
  }
  void unlock() {
    check_.unlocking();
    plain_.unlock();
  }
  /// Bypasses the check. It is for fork handlers, which hold several leaves at once.
  Plain& unchecked() { return plain_; }

 private:
  friend class Condition;
  Plain plain_;
  [[no_unique_address]] Check check_;
};

#ifdef PROF_CHECK_LOCK_ORDER
using Mutex = OrderedMutex<std::mutex, LockOrderCheck>;
using TimedMutex = OrderedMutex<std::timed_mutex, LockOrderCheck>;
#else
using Mutex = OrderedMutex<std::mutex, NoLockOrderCheck>;
using TimedMutex = OrderedMutex<std::timed_mutex, NoLockOrderCheck>;
#endif

/// A condition variable for a Mutex.
class Condition {
 public:
  void notify_all() { plain_.notify_all(); }

  /// Returns false if `is_ready` is still false at the deadline.
  template <class Check, class Predicate>
  bool wait_until(std::unique_lock<OrderedMutex<std::mutex, Check>>& lock, Instant deadline, Predicate is_ready) {
    auto& mutex = *lock.mutex();
    while (!is_ready()) {
      if (Clock::now() >= deadline) return false;
      mutex.check_.unlocking();
      mutex.check_.before_wait();  // Waking up locks the mutex again.
      std::unique_lock borrowed(mutex.plain_, std::adopt_lock);
      plain_.wait_until(borrowed, std::min(deadline, Clock::now() + std::chrono::hours(1)));  // max() may overflow.
      borrowed.release();
      mutex.check_.locked();
    }
    return true;
  }

 private:
  std::condition_variable plain_;
};

}  // namespace prof
