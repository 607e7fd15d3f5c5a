#pragma once

#include <unordered_map>

#include "base/clock.h"
#include "passes/work.h"

namespace prof {

/// Decides how long to wait for a device's earlier work to drain before a launch goes ahead unmeasured.
///
/// Work that does not end may be waiting for this very launch, and then every wait is wasted. Or the host may just be
/// far ahead of the GPU, and then only a longer wait will do. So after a timeout the waits are brief, and now and then
/// one is twice as long as the one that timed out. That way a program is never held for more than a third of its time.
class DrainBackoff {
 public:
  explicit DrainBackoff(Duration longest) : longest_(longest) {}

  Duration timeout(WorkKey work, Instant now) const;
  void succeeded() { last_failure_ = {}; }
  void failed(WorkKey work, Duration waited, Instant now);

 private:
  struct Failure {
    Duration next_wait{};
    Instant brief_until;
  };

  Duration longest_;
  Failure last_failure_;  ///< This is the latest timeout of any work, until some launch drains.
  std::unordered_map<WorkKey, Failure> failures_;
};

}  // namespace prof
