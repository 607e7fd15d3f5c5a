#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "model/timing.h"

namespace prof {

/// How the ranks' arrivals at some launches lie to each other.
class Lateness {
 public:
  /// The medians over the launches, in nanoseconds.
  struct Rank {
    int rank = 0;
    std::string host;
    size_t launches = 0;
    size_t times_last = 0;
    double late = 0;          ///< After the median rank; negative if earlier.
    double usually_late = 0;  ///< In three launches of four, at least this.
    double called_late = 0;   ///< The part that is the host's.
    double before_last = 0;
    double clock_error = 0;
  };

  /// Passes over one whose ranks `prof` has held up by different amounts.
  void add(std::span<const Passage> meeting);

  /// A rank's first gate shows how it started up, and counts only if there is no other.
  std::vector<Rank> ranks() const;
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

  std::map<int, Series> first_;
  std::map<int, Series> later_;
  std::vector<double> skews_;
};

}  // namespace prof
