#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "base/clock.h"
#include "protocol/message.h"

namespace prof::simulation {

/// Watches what goes into the head and what comes out. It pairs launches by its own count, not by the head's.
class Checker {
 public:
  explicit Checker(const Settings& settings);

  /// `group` names the launch's group and has `group_size` ranks; it is empty for a launch on its own.
  /// A size of 0 stands for every rank that has joined.
  void arrived(int rank, const GateArrival& arrival, const std::string& group, int group_size, Instant now);
  void counted(int rank, const LaunchCount& count, const std::string& group);
  /// The releases that the head gave out at one instant.
  void released(const std::vector<std::pair<int, Release>>& releases, Instant now);
  void joined() { ++joined_; }
  void yielded(int rank);
  void left(int rank);
  /// Every rank that is still there has been released.
  void finish() const;

 private:
  using GateKey = std::tuple<std::string, std::string, uint64_t>;  ///< Group, kernel, occurrence.

  struct Held {
    GateArrival arrival;
    std::optional<GateKey> gate;
    int group_size = 0;
    Instant since;
  };

  Duration longest_wait_;
  int joined_ = 0;
  std::map<int, Held> held_;
  std::map<std::tuple<int, std::string, std::string>, uint64_t> occurrences_;
  std::map<GateKey, uint64_t> ids_;
  std::map<uint64_t, GateKey> gates_;
  std::map<std::string, int> holders_;
  std::map<int, std::string> devices_;  ///< The reverse.
};

}  // namespace prof::simulation
