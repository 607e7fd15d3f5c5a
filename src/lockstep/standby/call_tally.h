#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "protocol/standby.h"

namespace prof {

/// Compares the ranks' counts of NCCL calls. All ranks of a communicator make the same collectives, and each send has a
/// receive, so a rank whose count is less than another's has yet to make a call that the other has made.
class CallTally {
 public:
  /// Calls that have to match are the collectives of a communicator, or the messages from one of its ranks to another.
  struct Series {
    uint64_t communicator = 0;
    int sender = -1;
    int receiver = -1;

    auto operator<=>(const Series&) const = default;
  };
  struct Lag {
    Series series;
    CallCount own;
    uint64_t lead = 0;  ///< Some other rank has made this many calls.
  };

  /// Returns nothing for messages whose other end cannot be named.
  static std::optional<Series> series_of(const CallCount& count);

  /// Takes a process's counts. Later ones of the same process may follow.
  void add(const std::vector<CallCount>& counts);
  /// Returns the series in which a process with these counts is behind.
  std::vector<Lag> lags(const std::vector<CallCount>& counts) const;

 private:
  std::map<Series, uint64_t> leads_;
  /// Lists the series of messages for each communicator and rank in it. A rank may not have made its first call yet.
  std::map<std::pair<uint64_t, int>, std::vector<Series>> messages_;
};

}  // namespace prof
