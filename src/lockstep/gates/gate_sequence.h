#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>

#include "lockstep/gates/pending_ranks.h"

namespace prof {

/// Counts the launches of one kernel in one group, so that a member's nth launch shares a gate with the others' nth.
/// That n, from 0, is the gate's occurrence. The sequence also learns whom not to wait for, so that a rank which never
/// launches the kernel costs one wait rather than one for each launch.
class GateSequence {
 public:
  /// Counts the member's next launch, or returns false if that is another occurrence. An ignored member that has caught
  /// up is waited for again. A launch is `on_time` if it would not have kept anyone waiting.
  bool arrive(MemberId member, uint64_t occurrence, bool on_time);
  /// Counts launches that went ahead with no gate.
  void skip(MemberId member, uint64_t launches) { lead_ = std::max(lead_, progress_[member].launches += launches); }
  /// The member's process has been replaced, and the new one counts from 0.
  void forget(MemberId member);
  uint64_t launches(MemberId member) const { return progress_of(member).launches; }
  /// Returns the highest number of launches that any member has made.
  uint64_t lead() const { return lead_; }

  bool awaits(MemberId member, uint64_t occurrence) const;
  bool has_timed_out(MemberId member) const { return progress_of(member).timeouts > 0; }
  void stop_waiting_for(MemberId member, bool timed_out);

  /// Returns the gate's number in reports. Ranks that reach the gate after it has opened get the same number.
  uint64_t gate_id(uint64_t occurrence, uint64_t& next_id);

  bool warned = false;
  bool waits_for_unannounced = true;

 private:
  struct RankProgress {
    uint64_t launches = 0;
    int timeouts = 0;
    bool ignored = false;  ///< No gate waits for the member until it has caught up.
  };

  RankProgress progress_of(MemberId member) const;

  std::unordered_map<MemberId, RankProgress> progress_;
  uint64_t lead_ = 0;
  std::map<uint64_t, uint64_t> ids_;
};

}  // namespace prof
