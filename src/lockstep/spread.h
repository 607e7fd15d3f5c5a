#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "lockstep/work.h"
#include "model/result.h"

namespace prof {

/// Plans `spread` replay for one context: which launches share a Start and Stop, and which pass they carry.
///
/// A batch is a run of consecutive launches whose counters land in one image, by position. So every pass has to
/// see the same run from its start. Where one does not, the batch is cut there, and the works behind the cut begin
/// again in a new batch.
class Spread {
 public:
  using BatchId = uint64_t;

  struct Batch {
    std::vector<WorkKey> works;
    std::vector<bool> done;  ///< By pass.
    RangeMode mode = RangeMode::kAuto;
    size_t capacity = 1;
  };

  /// What the caller has to start.
  struct Pass {
    BatchId batch = 0;
    uint32_t index = 0;
    size_t launches = 0;  ///< At most.
    RangeMode mode = RangeMode::kAuto;
    bool first = false;  ///< The batch is new, and grows during this pass.
  };

  /// What has changed for the results.
  struct Outcome {
    std::vector<WorkKey> advanced;   ///< Got the pass. In the order of their ranges in the image.
    std::vector<WorkKey> restarted;  ///< Lost their passes.
    std::optional<BatchId> retired;  ///< Its image is no longer needed.
    uint32_t passes_done = 0;        ///< Of the works in `advanced`.
  };

  Spread(uint32_t passes, size_t batch_limit) : passes_(passes), batch_limit_(batch_limit) {}

  const std::optional<Pass>& open_pass() const { return open_; }
  /// The mode of the passes that the work already has.
  std::optional<RangeMode> mode_of(WorkKey work) const;

  /// True if the work can be the next launch of the open pass.
  bool fits(WorkKey work, RangeMode mode) const;
  /// True if the open pass has all its launches.
  bool filled() const { return open_ && taken_ == open_->launches; }

  /// Cuts the work, and all behind it, from its batch. With no pass open.
  Outcome cut(WorkKey work);
  /// True if the work is in a batch, but not at its start.
  bool inside_batch(WorkKey work) const;
  /// Opens a pass that starts with the work. It is `cheap_pass` if the batch still lacks that one.
  /// A new batch that is `solo` takes no other launch.
  Pass begin(WorkKey work, RangeMode mode, std::optional<uint32_t> cheap_pass, bool solo = false);
  /// Makes a batch for work that got its first passes in another process.
  void adopt(WorkKey work, RangeMode mode, uint32_t passes_done);
  /// Adds a launch that `fits`, the first one included.
  void take(WorkKey work);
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
  size_t taken_ = 0;
};

}  // namespace prof
