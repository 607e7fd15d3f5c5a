#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "model/result.h"

namespace prof {

/// Makes the decisions for measuring a result again, after its passes have disagreed.
///
/// CUPTI cannot take one pass out of a finished result, so all passes are taken again. The work's usual duration is
/// known by then, so a pass that departs from it can be undone before the next is added.
class Retake {
 public:
  enum class Decision {
    kKeep,
    kUndo,
    kStartOver,  ///< The work has settled at another duration.
    kGiveUp,
  };

  /// Takes the counter passes that disagreed. Returns false if there have been enough rounds.
  bool begin_round(const std::vector<PassRecord>& samples);
  bool has_begun() const { return rounds_ > 0; }

  /// Call this only for a pass that has the launch to itself, as undoing a batch would cost others their pass.
  Decision judge(uint32_t pass, std::optional<double> duration_ns);

 private:
  int rounds_ = 0;
  size_t passes_ = 0;
  size_t undone_ = 0;
  std::vector<double> kept_ns_;      ///< This holds the usual duration, and those of this round's passes.
  std::vector<double> rejected_ns_;  ///< These passes were undone since the last that was kept.
  std::set<uint32_t> untimed_;       ///< These passes patch the kernel, so their durations say nothing.
};

}  // namespace prof
