#pragma once

#include <deque>
#include <functional>
#include <unordered_map>
#include <utility>

#include "injection/seam/gpu_context.h"
#include "injection/seam/rank.h"
#include "passes/retake.h"
#include "passes/work.h"
#include "passes/work_model.h"

namespace prof {

/// Holds one context's unfinished results. It sends every change to `prof` at once, so a rank that dies loses nothing.
///
/// Two kinds of result stay hidden until they are complete, and then replace one that the report already has:
///  - A retake measures the same work again, because its passes disagreed.
///  - A stand-in measures a later launch, because the selected one, often a warm-up, has not recurred.
class OpenResults {
 public:
  /// Describes the launch that opened a result.
  struct Origin {
    Traits traits;
    WorkKey token = 0;   ///< What WorkModel::token_of made of the traits at the time.
    uint64_t scope = 0;  ///< The count of -c that the result belongs to.
  };

  explicit OpenResults(Rank& rank) : rank_(rank) {}

  bool contains(WorkKey work) const { return open_.contains(work); }
  size_t size() const { return open_.size() + timed_.size(); }
  const Result& at(WorkKey work) const { return open_.at(work).result; }
  const Origin& origin_of(WorkKey work) const { return open_.at(work).origin; }
  /// Counts the launches that have been measured for the work, including those whose pass was undone.
  uint64_t attempts(WorkKey work) const { return open_.at(work).attempts; }
  /// True if some result's work is in the step. Unless `retakes`, it has to be getting its first passes.
  bool has_work_in(const Step& step, bool retakes) const;

  /// Opens a result, which is a stand-in if it `replaces` another work's. Its note is held back until it is complete.
  void open(WorkKey work, Result result, Origin origin, std::optional<WorkKey> replaces);
  /// Application replay: takes over a result from an earlier run of the program. `forget` leaves it to the next.
  void adopt(WorkKey work, Result result);
  void forget(WorkKey work) { open_.erase(work); }
  void fall_back_to_spread(WorkKey work, const std::string& reason);
  /// Returns the work whose results were dropped or reopened since the last call. It has to leave its batches.
  std::vector<WorkKey> take_dropped() { return std::exchange(dropped_, {}); }

  /// Gives access to a result, for a change that `passed` then sends.
  Result& edit(WorkKey work) { return open_.at(work).result; }
  /// Adds a pass of the counters, which `passed` then sends. The values are in the order of the result's metrics.
  void advance(WorkKey work, uint32_t counter_passes, RangeMode mode, const PassRecord& record,
               std::vector<Metric> values, const Traits& traits);
  /// Sends the result after a pass of any kind, and completes it if that pass was its last.
  void passed(WorkKey work);
  /// Starts the counters' passes over. The values so far stay in the report until new ones replace them.
  void restart(WorkKey work);
  /// Notes why a launch of the work went unmeasured, and returns how many have in a row.
  int miss(WorkKey work, const std::string& reason);
  void fail(WorkKey work, const std::string& reason);

  bool is_retake(WorkKey work) const { return contains(work) && open_.at(work).result.announced; }
  /// Decides whether to keep a retake's pass, in which the work's launch was alone.
  Retake::Decision judge(WorkKey work, uint32_t pass, std::optional<double> duration_ns);
  void drop_retakes();

  /// Finds the oldest result in the scope that needs a stand-in: neither its work nor its stand-in's still recurs.
  std::optional<WorkKey> find_stale(uint64_t scope, const std::function<bool(WorkKey)>& is_stale) const;
  /// Called when the original work has come again, so that its result needs no stand-in.
  void drop_stand_in(WorkKey original);

  /// Called when numbers that were taken for counters (`step 17`) have turned out to be names (`layer 2`). Results
  /// that mixed their values are measured again, under the key of their first launch. Returns the old and new keys.
  std::vector<std::pair<WorkKey, WorkKey>> split_by_names(uint64_t signature, Fields names,
                                                          const std::function<WorkKey(const Traits&)>& token_of);
  /// Until this time, `split_by_names` may still reopen a complete result.
  Instant settled_at() const { return settled_at_; }

  /// Gives up on the counters, and times the launch that is about to be made on the stream.
  /// Returns false if the result was hidden, and so has only been dropped.
  bool time_only(WorkKey work, uint64_t launch, GpuContext& gpu, CUstream stream, const std::string& reason);
  void timed_launch_returned() { timed_.back().timer->launched(); }
  bool awaits_timings() const { return !timed_.empty(); }
  /// Closes the timed results whose kernels have ended.
  void collect_timings();

 private:
  enum class PassKind : uint8_t { kSampler, kCounters, kStale };  ///< A stale pass has since been made again.
  struct Entry {
    Result result;
    Origin origin;
    std::optional<WorkKey> replaces;
    std::vector<PassKind> kinds;  ///< One for each of the result's pass records.
    Fields mixed = 0;             ///< The numbers in which a later pass's launch differed from the first.
    Traits latest;
    bool still_counting = false;  ///< The launches of the last two passes differed in some number.
    Retake retake;
    std::string remark;  ///< Becomes the result's note once that is complete.
    uint64_t attempts = 0;
    int misses = 0;
  };
  struct Timed {
    Result result;
    uint64_t launch;
    std::unique_ptr<StreamTimer> timer;
  };

  void publish(Result& result);
  /// Sends the entry's result unless it is hidden.
  void publish(Entry& entry);
  void complete(WorkKey work);
  static void reset_counters(Entry& entry);
  /// Hides a complete result, and clears its counters' passes.
  static void reopen(Entry& entry);
  /// Takes out a result that has to end unfinished. Returns nothing for a hidden one, as the report keeps what it has.
  std::optional<Result> close(WorkKey work, const std::string& reason);
  void drop(WorkKey work);

  Rank& rank_;
  std::unordered_map<WorkKey, Entry> open_;
  std::deque<Timed> timed_;
  std::unordered_map<WorkKey, WorkKey> stand_ins_;  ///< Maps the original work to its stand-in's.
  std::deque<std::pair<WorkKey, Entry>> mixed_;     ///< The latest complete results that mixed some number.
  std::vector<WorkKey> dropped_;
  Instant settled_at_;
};

}  // namespace prof
