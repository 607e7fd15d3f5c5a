#pragma once

#include <optional>

#include "protocol/notice.h"

namespace prof {

/// `prof` itself has failed, or its command line was wrong.
inline constexpr int kExitError = 1;
/// The program did not fail, but the measurement suffered: a rank was lost or a gate timed out, for example.
inline constexpr int kExitDegraded = 3;

/// Holds every fact that the exit status of a profiling run depends on, and is the only place that decides it.
/// docs/running.md gives the rules to users.
struct ExitStatus {
  Notice::Level worst_notice = Notice::Level::kInfo;
  std::optional<int> program_status;  ///< It is empty until the program has ended.
  bool ended_by_prof = false;         ///< `prof` ended the program, so the program's status says nothing.
  bool job_was_stuck = false;
  int stop_signal = 0;
  bool shares_launcher = false;  ///< A failing status would make a launcher kill other ranks.
  bool other_ranks_have_ended = false;
  bool results_are_whole = true;  ///< Every result was saved or printed.

  bool program_failed() const { return program_status.value_or(0) != 0 && !ended_by_prof; }
  /// Returns the status that `prof`'s own notices call for.
  int own_status() const {
    if (worst_notice == Notice::Level::kError) return kExitError;
    return worst_notice == Notice::Level::kDegraded ? kExitDegraded : 0;
  }
  /// Says whether a failing status of `prof`'s own could get healthy ranks killed. If so, `prof` waits for them.
  bool must_await_other_ranks() const {
    return shares_launcher && own_status() != 0 && !program_failed() && !job_was_stuck && stop_signal == 0;
  }
  /// Says whether `prof` exits with 0 in place of its own status, to spare ranks that may still be at work.
  bool spares_other_ranks() const { return must_await_other_ranks() && !other_ranks_have_ended && results_are_whole; }
  int decide() const {
    if (!program_status) return stop_signal != 0 ? 128 + stop_signal : kExitError;  // The job never started.
    if (program_failed()) return *program_status;
    return spares_other_ranks() ? 0 : own_status();
  }
};

}  // namespace prof
