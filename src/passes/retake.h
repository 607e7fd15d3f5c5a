#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "model/result.h"

namespace prof {

/// The decisions of measuring a result again, because its passes disagreed.
///
/// CUPTI cannot take one pass out of a finished result. So all are taken again, and now that the work's usual duration
/// is known, one that departs from it can be undone before the next is added.
class Retake {
 public:
  enum class Verdict {
    kKeep,
    kUndo,
    kStartOver,  ///< The work has settled at another duration.
    kGiveUp,
  };

  /// `samples` are those of the counters' passes. False if there have been enough rounds.
  bool begin_round(const std::vector<PassRecord>& samples);
  bool has_begun() const { return rounds_ > 0; }

  /// For a pass that has this launch to itself. In a larger batch, undoing it would cost the others theirs.
  Verdict judge(uint32_t pass, std::optional<double> duration_ns);

 private:
  int rounds_ = 0;
  size_t passes_ = 0;
  size_t undone_ = 0;
  std::vector<double> kept_ns_;      ///< The usual duration, and those of this round's passes.
  std::vector<double> rejected_ns_;  ///< Since the last that was kept.
  std::set<uint32_t> untimed_;       ///< Passes whose duration says nothing, as the kernel is patched for them.
};

}  // namespace prof
