#pragma once

#include <deque>
#include <functional>
#include <unordered_map>
#include <utility>

#include "injection/cuda/kernel_timer.h"
#include "injection/link/supervisor_client.h"
#include "model/result.h"
#include "passes/retake.h"
#include "passes/work.h"
#include "passes/work_model.h"

namespace prof {

/// One context's unfinished results. Every change goes to `prof` at once, so a rank that dies owes nothing.
///
/// Two kinds are hidden until they are complete, and then replace a result that the report already has: a retake, and a
/// stand-in for a launch that has not recurred.
class OpenResults {
 public:
  /// What is known of the launch that opened a result.
  struct Origin {
    Traits traits;
    WorkKey token = 0;
    uint64_t scope = 0;  ///< See Quota.
  };

  explicit OpenResults(SupervisorClient& head) : head_(head) {}

  bool contains(WorkKey work) const { return open_.contains(work); }
  size_t size() const { return open_.size() + timed_.size(); }
  const Result& at(WorkKey work) const { return open_.at(work).result; }

  const Origin& origin_of(WorkKey work) const { return open_.at(work).origin; }

  /// A stand-in names the work whose result it `replaces`. The result's note is kept for when it is complete.
  void open(WorkKey work, Result result, Origin origin, std::optional<WorkKey> replaces);
  /// Takes over a result from an earlier run of the program, and gives one back for the next.
  void adopt(WorkKey work, Result result);
  void forget(WorkKey work) { open_.erase(work); }
  void fall_back_to_spread(WorkKey work, const std::string& reason);
  /// For a change that `passed` then publishes.
  Result& edit(WorkKey work) { return open_.at(work).result; }
  /// Records a pass of the counters, for `passed` to publish. The values are in the result's order.
  void advance(WorkKey work, uint32_t counter_passes, RangeMode mode, const PassRecord& sample,
               std::vector<Metric> values, const Traits& traits);
  /// After any pass. Closes the result if that was its last.
  void passed(WorkKey work);
  /// The passes of the counters start over. The values so far stay in the report until new ones replace them.
  void restart(WorkKey work);
  /// Says why a launch of the work went unmeasured, and returns how many have in a row.
  int miss(WorkKey work, const std::string& reason);
  void fail(WorkKey work, const std::string& reason);

  /// Counts the launches that have been measured for the work, also those whose pass was undone.
  uint64_t attempts(WorkKey work) const { return open_.at(work).attempts; }
  /// The works whose results have gone, or start anew, since the last call. They have to leave their batches.
  std::vector<WorkKey> take_dropped() { return std::exchange(dropped_, {}); }

  bool is_retake(WorkKey work) const { return contains(work) && open_.at(work).result.announced; }
  /// Of a retake's pass that had a launch of the work alone in it.
  Retake::Verdict judge(WorkKey work, uint32_t pass, std::optional<double> duration_ns);
  void drop_retakes();

  /// Whether some result's work is in the step. Unless `retakes` count, one that is getting its first passes.
  bool has_work_in(const Step& step, bool retakes) const;

  /// A result of that scope whose work has stopped recurring, and that has no stand-in which still recurs.
  std::optional<WorkKey> find_stale(uint64_t scope, const std::function<bool(WorkKey)>& is_stale) const;
  /// The work has come again, so its result needs no stand-in.
  void drop_stand_in(WorkKey original);

  /// Some numbers of that signature have turned out to be names. Results that mixed their values are measured again,
  /// under the key of their first launch. Returns the old and the new keys.
  std::vector<std::pair<WorkKey, WorkKey>> separate(uint64_t signature, Fields names,
                                                    const std::function<WorkKey(const Traits&)>& token_of);
  /// Until then, a result that is complete may yet turn out to need that.
  Instant settled_at() const { return settled_at_; }

  /// Gives up on the counters, and times the launch that is about to be made on the stream.
  /// False if the result was hidden, and so has only been dropped.
  bool time_only(WorkKey work, uint64_t launch, CUstream stream, const std::string& reason);
  void timed_launch_returned();
  bool awaits_timings() const { return !timed_.empty(); }
  /// Closes the timed results whose kernels have ended.
  void collect_timings();

 private:
  enum class SampleKind : uint8_t { kProbe, kCounters, kStale };
  struct Entry {
    Result result;
    Origin origin;
    std::optional<WorkKey> replaces;
    std::vector<SampleKind> kinds;  ///< Beside the result's samples. A stale one's pass has been made again.
    Fields mixed = 0;               ///< The numbers in which its passes' launches differed from its first.
    Traits latest;
    bool still_counting = false;  ///< Its last two passes' launches differed in some number.
    Retake retake;
    std::string remark;  ///< Its note once it is complete.
    uint64_t attempts = 0;
    int misses = 0;
  };
  struct Timed {
    Result result;
    uint64_t launch;
    EventTimer timer;
  };

  void publish(Result& result);
  /// Unless it is hidden.
  void publish(Entry& entry);
  void complete(WorkKey work);
  static void reset_counters(Entry& entry);
  /// Hides a complete result, and clears its counters' passes.
  static void reopen(Entry& entry);
  /// Takes the result out, for a last word on it. Nothing if it is hidden, as the report then keeps what it has.
  std::optional<Result> close(WorkKey work);
  void drop(WorkKey work);

  SupervisorClient& head_;
  std::unordered_map<WorkKey, Entry> open_;
  std::deque<Timed> timed_;
  std::unordered_map<WorkKey, WorkKey> stand_ins_;  ///< By the work whose result each would replace.
  std::deque<std::pair<WorkKey, Entry>> mixed_;     ///< The latest complete results that mixed some number.
  std::vector<WorkKey> dropped_;
  Instant settled_at_;
};

}  // namespace prof
