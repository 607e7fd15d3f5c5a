#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>

#include "lockstep/gates/groups.h"

namespace prof {

/// The gates of one kernel in one group. A member's nth launch meets the others' nth.
/// It also learns whom not to wait for, so that a rank which never launches the kernel costs one wait, not one a
/// launch.
class GateSequence {
 public:
  /// Counts the member's next launch, unless that is another occurrence. An ignored member that has caught up is waited
  /// for again. `on_time`: it would not have kept anyone waiting.
  bool arrive(MemberId member, uint64_t occurrence, bool on_time);
  /// Counts launches that went ahead with no gate.
  void skip(MemberId member, uint64_t launches);
  /// The member's process has been replaced, and the new one counts from 0.
  void forget(MemberId member);
  uint64_t launches(MemberId member) const;
  /// The highest number of launches that any member has made.
  uint64_t lead() const { return lead_; }

  bool awaits(MemberId member, uint64_t occurrence) const;
  /// True once a wait for the member has run to its deadline.
  bool has_timed_out(MemberId member) const;
  void stop_waiting_for(MemberId member, bool timed_out);

  /// The number that the gate has in reports, also for ranks that reach it after it opened.
  uint64_t gate_id(uint64_t occurrence, uint64_t& next_id);

  bool warned = false;
  bool waits_for_unannounced = true;

 private:
  struct RankProgress {
    uint64_t launches = 0;
    int timeouts = 0;
    bool ignored = false;
  };

  std::unordered_map<MemberId, RankProgress> progress_;
  uint64_t lead_ = 0;
  std::map<uint64_t, uint64_t> ids_;
};

}  // namespace prof
