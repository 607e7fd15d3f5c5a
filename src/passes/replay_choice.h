#pragma once

#include <string>

#include "base/clock.h"
#include "protocol/message.h"

namespace prof {

/// What an agent knows of a launch, and of the memory that it could write.
struct ReplayFacts {
  std::string obstacle;  ///< Something that rules a replay out, whatever the mode.
  bool prints = false;
  bool has_managed_memory = false;
  bool has_unseen_writers = false;  ///< A library may have given memory to a network card without our knowing.
  bool exports = false;
  bool imports = false;  ///< Apart from what NCCL imports for itself, which counts only where a kernel reaches it.
  bool reaches_shared_memory = false;
  uint64_t distant_bytes = 0;    ///< On the host or another GPU. They are read after every pass.
  uint64_t earlier_replays = 0;  ///< Of any work, in this process.
  bool replayed_before = false;  ///< This work.
  bool in_steady_step = false;
};

/// `kernel` replays what it can do without harm. `auto` asks more: that this is known, and that it is cheap.
ReplayCapability choose_capability(const ReplayFacts& facts, const Settings& settings);

/// Bounds the time that goes into launches outside the job's step, where each piece of work gets one result.
/// A short program has no other launches. A long one has hundreds in its start-up, and each costs half a second.
class Allowance {
 public:
  explicit Allowance(Instant start) : start_(start) {}

  bool is_left(Instant now) const;
  void spend(Duration time) { spent_ += time; }

 private:
  Instant start_;
  Duration spent_{};
};

}  // namespace prof
