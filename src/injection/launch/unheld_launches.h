#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "injection/seam/rank.h"

namespace prof {

/// Tells the head of launches that went ahead with no gate, so that later ones still pair with the other ranks'.
/// A message for each would slow the job down, so counts are sent, at intervals that grow to one second.
/// Any thread may use it.
class UnheldLaunches {
 public:
  explicit UnheldLaunches(Rank& rank) : rank_(rank) {}

  void add(LaunchCount count);
  /// Call it before every arrival at a gate, and at the end of the process.
  void send_all();
  /// Call it a few times a second: another rank may be waiting for one of these launches.
  void send_if_due();

 private:
  void send(Duration next_interval);

  Rank& rank_;
  Mutex mutex_{LockLevel::kUnheldLaunches};
  std::unordered_map<std::string, std::vector<LaunchCount>> by_kernel_;
  Duration interval_{};
  Instant due_;
};

}  // namespace prof
