#pragma once

#include <functional>
#include <map>
#include <vector>

#include "base/clock.h"
#include "lockstep/gates/pending_ranks.h"
#include "protocol/gate.h"

namespace prof {

/// The gates answer a rank with one of these.
using Decision = std::variant<Release, YieldRequest>;

/// Lets the ranks that a gate has released go on at one agreed instant: into their launch once all are set up, and
/// back to the program once all are done with it. Nothing depends on a line-up but the timing, so one that takes too
/// long opens quietly.
class Barriers {
 public:
  using Output = std::vector<std::pair<MemberId, Decision>>;
  /// When a member's agent was last seen at work.
  using BusyAt = std::function<Instant(MemberId)>;

  Barriers(Duration soft_timeout, Duration longest) : soft_timeout_(soft_timeout), firm_timeout_(longest) {}

  /// 0 if line-ups of that topic have kept timing out.
  uint64_t begin(const std::string& topic, PendingRanks members, Instant now);
  void arrive(MemberId id, uint64_t ticket, const BarrierArrival& arrival, Instant now, Output& output);
  void leave(MemberId id, Instant now, Output& output);
  void tick(Instant now, const BusyAt& busy_at, Output& output);
  std::optional<Instant> next_deadline(const BusyAt& busy_at) const;

  /// Sets the instant for ranks that an answer takes so long to reach.
  static void schedule(Release& release, int64_t lead_ns, Instant now);

 private:
  struct Barrier {
    std::string topic;
    PendingRanks missing;
    std::vector<std::pair<MemberId, uint64_t>> tickets;
    int64_t lead_ns = 0;
    Instant since;  ///< The first arrival or, until then, its beginning.
  };

  Instant deadline(const Barrier& barrier, const BusyAt& busy_at) const;
  static void open(const Barrier& barrier, Instant now, Output& output);

  Duration soft_timeout_;
  Duration firm_timeout_;
  uint64_t last_id_ = 0;
  std::map<uint64_t, Barrier> barriers_;
  std::map<std::string, int> timeouts_;
};

}  // namespace prof
