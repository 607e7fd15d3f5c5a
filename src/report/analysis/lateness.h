#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/timing.h"

namespace prof {

/// Finds out from the arrivals at a set of gated launches which ranks come late, and by how much.
class Lateness {
 public:
  static constexpr size_t kLeastLaunches = 3;
  /// A busy host's scheduler can delay an arrival by this much, so anything less is chance.
  static constexpr double kLeastLatenessNs = 500e3;

  /// One rank's medians over the launches, in nanoseconds.
  struct Rank {
    int rank = 0;
    std::string host;
    size_t launches = 0;
    double late = 0;  ///< This is relative to the median rank, and negative for an earlier one.
    double before_last = 0;
  };

  /// A rank that keeps the others waiting too often for chance. Times are in nanoseconds.
  struct Straggler {
    int rank = 0;
    std::string host;
    size_t times = 0;  ///< The rank was late at this many of its `launches`.
    size_t launches = 0;
    double late = 0;         ///< Its GPU was ready this much later than the median rank's, at a typical one of those.
    double called_late = 0;  ///< Its host made the launch call this much later, at a typical one of those.
    double total = 0;        ///< It made the others wait this long in all.
  };

  /// Takes the ranks that a gate released together. It ignores their arrivals if `prof` had delayed them unequally.
  void add(std::span<const ArrivalRecord> arrivals);

  /// A rank's first gate shows only how it started up, so it counts here only if there is no later one.
  std::vector<Rank> ranks() const;
  /// Returns the ranks whose GPU is late by at least `least_ns`, or whose host is late by at least `least_host_ns`.
  std::vector<Straggler> stragglers(double least_ns, double least_host_ns) const;
  bool only_first_gates() const { return later_.empty(); }
  /// Returns the time between the first and the last rank's start, for each launch that had a start barrier.
  const std::vector<double>& skews() const { return skews_; }

 private:
  struct Delays {
    std::string host;
    std::vector<double> late;
    std::vector<double> called_late;
    std::vector<double> before_last;
    std::vector<double> clock_error;
  };

  /// Returns the typical delay of a rank that is late at only some launches, or nothing if that could be chance.
  std::optional<double> occasional_lateness(int rank, double least_ns) const;

  std::map<int, Delays> first_;
  std::map<int, Delays> later_;
  std::vector<double> skews_;
};

}  // namespace prof
