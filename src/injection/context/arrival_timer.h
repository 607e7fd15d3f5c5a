#pragma once

#include <atomic>

#include "injection/link/supervisor_client.h"

namespace prof {

/// Finds when a rank would have reached a gate without `prof`.
///
/// Measuring holds each rank up by another amount. So the ranks leave a gated launch together, and only what `prof`
/// does after that has to be taken off the next arrival. Any thread may use it.
class ArrivalTimer {
 public:
  explicit ArrivalTimer(SupervisorClient& head) : head_(head) {}

  /// Time that `prof` has taken, and time that this thread has waited for the program's kernels.
  static void note_own_work(Duration spent) { own_ns_ += to_nanoseconds(spent); }
  static void note_drain(Duration spent) { drained_ns_ += to_nanoseconds(spent); }

  /// As soon as a launch is known to be selected.
  ArrivalRecord call() const;
  /// On the same thread, once the context has drained.
  static void ready(ArrivalRecord& arrival_record) { arrival_record.ready_ns += drained_ns_; }
  /// Once the rank is set up for the launch. Both may wait for the others.
  void start(ArrivalRecord& arrival_record, const Release& gate);
  /// After the launch.
  void finish(ArrivalRecord arrival_record, const Release& gate);

 private:
  /// False if some rank did not come.
  bool line_up(uint64_t barrier, int64_t release_id);

  static inline std::atomic<int64_t> own_ns_ = 0;
  static inline thread_local int64_t drained_ns_ = 0;

  SupervisorClient& head_;
  std::atomic<int64_t> after_ = 0;
  std::atomic<uint64_t> passages_ = 0;
};

}  // namespace prof
