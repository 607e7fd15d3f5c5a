#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "model/timing.h"

namespace prof {

/// How the ranks' arrivals at some launches lie to each other.
class Lateness {
 public:
  static constexpr size_t kLeastLaunches = 3;
  /// What a busy host's scheduler adds to an arrival by chance.
  static constexpr double kLeastLatenessNs = 500e3;

  /// The medians over the launches, in nanoseconds.
  struct Rank {
    int rank = 0;
    std::string host;
    size_t launches = 0;
    double late = 0;  ///< After the median rank; negative if earlier.
    double before_last = 0;
  };

  /// The launches at which one rank keeps the others waiting.
  struct Habit {
    int rank = 0;
    std::string host;
    size_t times = 0;
    size_t launches = 0;
    double late = 0;  ///< The median at those launches, as is the next.
    double called_late = 0;
    double total = 0;  ///< Of the waiting that it causes.
  };

  /// Passes over one whose ranks `prof` has held up by different amounts.
  void add(std::span<const ArrivalRecord> release_id);

  /// A rank's first gate shows how it started up, and counts only if there is no other.
  std::vector<Rank> ranks() const;
  /// The ranks that are late too often for chance, by at least `least_ns` or, on their hosts, `least_host_ns`.
  std::vector<Habit> habits(double least_ns, double least_host_ns) const;
  bool only_first_gates() const { return later_.empty(); }
  /// Between the first and the last rank's start, at each launch for which they lined up.
  const std::vector<double>& skews() const { return skews_; }

 private:
  struct Series {
    std::string host;
    std::vector<double> late;
    std::vector<double> called_late;
    std::vector<double> before_last;
    std::vector<double> clock_error;
  };

  /// Of a rank that is late at only some launches: by how much, or nothing if that could be chance.
  std::optional<double> occasional_lateness(int rank, double least_ns) const;

  std::map<int, Series> first_;
  std::map<int, Series> later_;
  std::vector<double> skews_;
};

}  // namespace prof
