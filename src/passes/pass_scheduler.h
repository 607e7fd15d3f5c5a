#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "model/result.h"
#include "passes/work.h"

// This folder decides which launches are the same work, and which launch carries which pass in each replay mode.
// It is pure: it makes no CUDA call and reads no clock, so unit tests and the simulation can drive all of it.
namespace prof {

/// Plans `spread` replay for one context: which launches share a start and stop of the counters, and for which pass.
///
/// A batch is a run of consecutive launches whose counters land in one image, by position. So every pass has to see the
/// same launches in the same order. Where a pass does not, the batch is cut there, and the work behind the cut starts
/// again in a new batch.
///
/// Once the step is known, batches are planned from it. A batch may then hold fillers: launches whose counters nobody
/// wants, but which cost less to count and discard than stopping and starting the counters around them would.
class PassScheduler {
 public:
  using BatchId = uint64_t;

  struct Slot {
    WorkKey work = 0;
    bool filler = false;
  };

  struct Batch {
    std::vector<Slot> slots;
    std::vector<bool> done;  ///< This is indexed by pass.
    RangeMode mode = RangeMode::kAuto;
    size_t capacity = 1;
    /// This caches the last step that was searched for the batch's launches, and whether they were found in it.
    std::pair<std::shared_ptr<const Step>, bool> found_in;
  };

  /// A pass that the caller has to start.
  struct Pass {
    BatchId batch = 0;
    uint32_t index = 0;
    size_t launches = 0;  ///< The pass takes at most this many launches.
    RangeMode mode = RangeMode::kAuto;
    bool first = false;  ///< The batch is new, and grows during this pass.
    size_t room = 0;     ///< The largest pass of any unfinished batch has this many launches.
  };

  /// What a call has changed for the results.
  struct Outcome {
    std::vector<size_t> advanced;    ///< The work in these ranges of the image has got the pass.
    std::vector<WorkKey> restarted;  ///< This work has lost its passes.
    std::optional<BatchId> retired;  ///< This batch's image is no longer needed.
    uint32_t passes_done = 0;        ///< The work in `advanced` now has this many passes.
  };

  PassScheduler(uint32_t passes, size_t batch_limit) : passes_(passes), batch_limit_(batch_limit) {}

  const std::optional<Pass>& open_pass() const { return open_; }
  /// Returns the range mode of the passes that the work already has.
  std::optional<RangeMode> mode_of(WorkKey work) const;

  /// Returns true if the work can be the next launch of the open pass.
  bool fits(WorkKey work, RangeMode mode) const;
  /// Returns true if the open pass has all its launches.
  bool filled() const { return open_ && taken_ == open_->launches; }

  /// Removes the work and everything behind it from its batch. No pass may be open.
  Outcome cut(WorkKey work);
  /// Turns the work's launch into a filler, because its result no longer exists.
  Outcome drop(WorkKey work);

  /// Says what to do with a launch that does not fit the open pass.
  enum class Action {
    kBegin,  ///< A pass can start with it.
    kWait,   ///< Its batch comes at another place in the step.
    kCut,    ///< It has come without the launches before it in its batch.
  };
  Action action_for(WorkKey work, const std::optional<Place>& place);

  enum class Use {
    kWanted,  ///< The work has a result, or would open one.
    kFiller,
    kBarred,  ///< Its launch will not be measured, so it ends a batch.
  };
  /// Returns the launches for a new batch that starts at the place.
  std::vector<WorkKey> plan(const Place& place, const std::function<Use(WorkKey)>& use_of) const;

  /// Until the step is known, a batch ends wherever a launch recurs. If that left many short batches, this returns the
  /// first work of each, so that the caller can cut and replan them. `can_join` says which could be in a longer batch.
  std::vector<WorkKey> fragments(const Step& step, const std::function<bool(WorkKey)>& can_join) const;

  /// Opens a pass that starts with the work. It takes `cheap_pass` if the batch still lacks that one.
  /// A new batch takes the launches of `plan` or, without a plan, all that come until one recurs.
  Pass begin(WorkKey work, RangeMode mode, std::optional<uint32_t> cheap_pass, std::vector<WorkKey> plan = {});

  /// Returns true if the open pass knows its launches in advance, so that a pause is no reason to close it.
  bool is_planned() const { return open_ && (!open_->first || !plan_.empty()); }

  /// Makes a batch for work that got its first passes in an earlier run of the program.
  void adopt(WorkKey work, RangeMode mode, uint32_t passes_done);
  /// Adds a launch that `fits` to the open pass, including its first. A launch that has no result is a filler.
  void take(WorkKey work, bool has_result = true);
  /// Closes the open pass.
  Outcome finish();
  /// Closes the open pass as if it had not happened. `image_intact` says whether earlier passes survive.
  Outcome discard(bool image_intact);

 private:
  void cut_at(BatchId id, size_t position, Outcome& outcome);

  uint32_t passes_;
  size_t batch_limit_;
  BatchId next_id_ = 0;
  std::map<BatchId, Batch> batches_;
  std::unordered_map<WorkKey, BatchId> batch_of_;
  /// This has the size of the last batch that each work began. Room for launches that never come slows CUPTI's start.
  std::unordered_map<WorkKey, size_t> size_hints_;
  std::optional<Pass> open_;
  std::vector<WorkKey> plan_;  ///< This is the open pass's plan, if it is its batch's first pass.
  size_t taken_ = 0;
};

}  // namespace prof
