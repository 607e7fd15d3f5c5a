#pragma once

#include <utility>

#include "base/clock.h"
#include "model/settings.h"

namespace prof {

/// The stretch of a job that --delay and --duration select.
struct TimeWindow {
  TimeWindow(const Settings& settings, Instant job_began)
      : begin(settings.delay_s > 0 ? job_began + from_seconds(settings.delay_s) : Instant::min()),
        end(settings.duration_s ? job_began + from_seconds(settings.delay_s + *settings.duration_s) : Instant::max()) {}

  bool contains(Instant time) const { return begin <= time && time < end; }

  Instant begin;
  Instant end;
};

/// Says when --duration ends for counters. A rank that is far ahead of the others, or of its GPU, waits at its first
/// gate for as long, and that could use up the window. So the duration counts from the first gate that may open
/// results.
class GatedWindowEnd {
 public:
  GatedWindowEnd(const Settings& settings, const TimeWindow& window)
      : end_(window.end),
        planned_(window.end),
        duration_(from_seconds(settings.duration_s.value_or(0))),
        longest_wait_(from_seconds(settings.lockstep_timeout_s)),
        has_opened_(!settings.duration_s) {}

  Instant end() const { return end_; }
  /// A launch that was made inside the window goes to its gate.
  void note_arrival() {
    if (!has_opened_) end_ = planned_ + longest_wait_;
  }
  /// Its gate has found all ranks inside the window.
  void note_open(Instant now) {
    if (!std::exchange(has_opened_, true)) end_ = std::max(planned_, now + duration_);
  }

 private:
  Instant end_;
  Instant planned_;
  Duration duration_;
  Duration longest_wait_;
  bool has_opened_;
};

}  // namespace prof
