#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "model/result.h"
#include "passes/work.h"

namespace prof {

/// Plans `spread` replay for one context: which launches share a Start and Stop, and which pass they carry.
///
/// A batch is a run of consecutive launches whose counters land in one image, by position. So every pass has to
/// see the same run from its start. Where one does not, the batch is cut there, and the works behind the cut begin
/// again in a new batch.
///
/// Where the step is known, a batch is planned from it. It may then hold fillers: launches whose counters nobody wants,
/// but which cost less to count and drop than a Stop and a Start around them would.
class PassScheduler {
 public:
  using BatchId = uint64_t;

  struct Slot {
    WorkKey work = 0;
    bool filler = false;
  };

  struct Batch {
    std::vector<Slot> slots;
    std::vector<bool> done;  ///< By pass.
    RangeMode mode = RangeMode::kAuto;
    size_t capacity = 1;
    /// The last step that was searched for its sequence of launches, and whether that has it.
    std::pair<std::shared_ptr<const Step>, bool> found_in;
  };

  /// What the caller has to start.
  struct Pass {
    BatchId batch = 0;
    uint32_t index = 0;
    size_t launches = 0;  ///< At most.
    RangeMode mode = RangeMode::kAuto;
    bool first = false;  ///< The batch is new, and grows during this pass.
    size_t room = 0;     ///< The most launches that a pass of any unfinished batch has.
  };

  /// What has changed for the results.
  struct Outcome {
    std::vector<size_t> advanced;    ///< The ranges of the image whose works got the pass.
    std::vector<WorkKey> restarted;  ///< Lost their passes.
    std::optional<BatchId> retired;  ///< Its image is no longer needed.
    uint32_t passes_done = 0;        ///< Of the works in `advanced`.
  };

  PassScheduler(uint32_t passes, size_t batch_limit) : passes_(passes), batch_limit_(batch_limit) {}

  const std::optional<Pass>& open_pass() const { return open_; }
  /// The mode of the passes that the work already has.
  std::optional<RangeMode> mode_of(WorkKey work) const;

  /// True if the work can be the next launch of the open pass.
  bool fits(WorkKey work, RangeMode mode) const;
  /// True if the open pass has all its launches.
  bool filled() const { return open_ && taken_ == open_->launches; }

  /// Cuts the work, and all behind it, from its batch. With no pass open.
  Outcome cut(WorkKey work);
  /// Turns the work's launch into a filler, as its result has gone.
  Outcome drop(WorkKey work);

  /// What to do with a launch that does not fit the open pass.
  enum class Turn {
    kBegin,  ///< A pass can start with it.
    kWait,   ///< Its batch comes at another place in the step.
    kCut,    ///< It has come without the launches before it in its batch.
  };
  Turn turn_of(WorkKey work, const std::optional<Place>& place);

  enum class Use {
    kWanted,  ///< The work has a result, or would open one.
    kFiller,
    kBarred,  ///< Its launch will not be measured, so it ends a batch.
  };
  /// The launches for a new batch that starts at the place.
  std::vector<WorkKey> plan(const Place& place, const std::function<Use(WorkKey)>& use_of) const;

  /// Before the step was known, a batch ended wherever a launch recurred. If that has left many, this returns the first
  /// works of those that are better cut and planned anew. `can_join` says which could be part of a longer batch.
  std::vector<WorkKey> fragments(const Step& step, const std::function<bool(WorkKey)>& can_join) const;

  /// Opens a pass that starts with the work. It is `cheap_pass` if the batch still lacks that one.
  /// A new batch takes the launches of `plan` or, with none, any that come until one recurs.
  Pass begin(WorkKey work, RangeMode mode, std::optional<uint32_t> cheap_pass, std::vector<WorkKey> plan = {});

  /// True if the open pass has its launches laid down, so that a pause is no reason to close it.
  bool is_planned() const { return open_ && (!open_->first || !plan_.empty()); }

  /// Makes a batch for work that got its first passes in another process.
  void adopt(WorkKey work, RangeMode mode, uint32_t passes_done);
  /// Adds a launch that `fits`, the first one included. One that has no result is a filler.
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
  /// The size of the last batch that a work led. Room for launches that never come makes Start slow.
  std::unordered_map<WorkKey, size_t> size_hints_;
  std::optional<Pass> open_;
  std::vector<WorkKey> plan_;  ///< Of the open pass, if that is the first.
  size_t taken_ = 0;
};

}  // namespace prof
