#pragma once

#include <cstdint>
#include <deque>

namespace prof {

/// Estimates another host's clock from timed round trips. Until the first, it takes the clocks to be equal.
///
/// The quickest round trips have the least room for an uneven delay, so it keeps the quickest of every few seconds,
/// and fits a line through the last minute of those.
class ClockSync {
 public:
  /// A host makes this many queries back to back, so that the first gate has a good estimate.
  static constexpr int kFirstQueries = 16;

  /// `error_ns` is the largest error that `remote_ns` itself can have.
  void add(int64_t asked_ns, int64_t remote_ns, int64_t answered_ns, int64_t error_ns = 0);

  /// Returns what to add to a local time to get the remote one.
  int64_t offset_ns(int64_t local_ns) const;
  int64_t to_remote(int64_t local_ns) const { return local_ns + offset_ns(local_ns); }
  int64_t to_local(int64_t remote_ns) const { return remote_ns - offset_ns(remote_ns - best_.offset_ns); }
  /// Returns the largest error that the offset can have.
  int64_t error_ns() const { return best_.round_trip_ns / 2; }
  /// Says how many seconds the remote clock gains in a second.
  double drift() const { return drift_; }

 private:
  struct Reading {
    int64_t local_ns = 0;
    int64_t offset_ns = 0;
    int64_t round_trip_ns = 0;
  };

  void fit();

  std::deque<Reading> readings_;
  Reading best_;
  double drift_ = 0;
  double correction_ns_ = 0;  ///< The fitted line passes this far above `best_`.
};

}  // namespace prof
