#pragma once

#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "injection/link/supervisor_client.h"

namespace prof {

/// Tells the head of launches that went ahead with no gate, so that later ones still pair with the other ranks'.
/// A message for each would slow the job down, so they are counted, and sent ever more seldom, down to once a second.
/// Any thread may use it.
class UnheldLaunches {
 public:
  explicit UnheldLaunches(SupervisorClient& head) : head_(head) {}

  void add(LaunchCount count);
  /// Has to precede an arrival that is held, and the process's end.
  void send_all();
  /// Call it a few times a second: another rank may be waiting for one of them.
  void send_if_due();

 private:
  void send(Duration next_interval);

  SupervisorClient& head_;
  std::mutex mutex_;
  std::unordered_map<std::string, std::vector<LaunchCount>> by_kernel_;
  Duration interval_{};
  Instant due_;
};

}  // namespace prof
