#pragma once

#include <deque>
#include <unordered_map>

#include "injection/head_client.h"
#include "injection/kernel_timer.h"
#include "lockstep/work.h"
#include "model/result.h"

namespace prof {

/// One context's unfinished results. Every change goes to `prof` at once, so a rank that dies owes nothing.
class OpenResults {
 public:
  explicit OpenResults(HeadClient& head) : head_(head) {}

  bool contains(WorkKey work) const { return open_.contains(work); }
  size_t size() const { return open_.size() + timed_.size(); }
  const Result& at(WorkKey work) const { return open_.at(work).result; }

  void open(WorkKey work, Result result);
  /// Takes over a result from an earlier run of the program, and gives one back for the next.
  void adopt(WorkKey work, Result result) { open_.emplace(work, Entry{std::move(result)}); }
  void forget(WorkKey work) { open_.erase(work); }
  void fall_back_to_spread(WorkKey work, const std::string& reason);
  /// For a change that `passed` then publishes.
  Result& edit(WorkKey work) { return open_.at(work).result; }
  /// Records a pass of the counters. The values are in the result's order.
  void advance(WorkKey work, uint32_t counter_passes, RangeMode mode, const Sample& sample, std::vector<Metric> values);
  /// After any pass. Closes the result if that was its last.
  void passed(WorkKey work);
  /// The passes of the counters start over. The values so far stay in the report until new ones replace them.
  void restart(WorkKey work);
  /// Says why a launch of the work went unmeasured, and returns how many have in a row.
  int miss(WorkKey work, const std::string& reason);
  void fail(WorkKey work, const std::string& reason);

  /// Gives up on the counters, and times the launch that is about to be made on the stream.
  void time_only(WorkKey work, uint64_t launch, CUstream stream, const std::string& reason);
  void timed_launch_returned();
  bool awaits_timings() const { return !timed_.empty(); }
  /// Closes the timed results whose kernels have ended.
  void collect_timings();

 private:
  struct Entry {
    Result result;
    size_t stale_from = 0;  ///< Among the samples, those of passes that were made again.
    size_t stale_to = 0;
    int misses = 0;
  };
  struct Timed {
    Result result;
    uint64_t launch;
    EventTimer timer;
  };

  void publish(Result& result);

  HeadClient& head_;
  std::unordered_map<WorkKey, Entry> open_;
  std::deque<Timed> timed_;
};

}  // namespace prof
