#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "lifecycle_plan.h"

namespace prof::simulation {

/// Holds the life cycle to its promises. It knows what really happened to each program and result, and never asks the
/// machines under test. A broken promise throws std::logic_error.
class LifecycleChecker {
 public:
  /// The simulated world keeps these up to date for each `prof`.
  struct Facts {
    bool joined = false;
    int runs = 0;
    bool program_runs = false;
    int program_status = 0;
    bool saw_program_end = false;
    bool program_was_signalled = false;  ///< Its `prof` has signalled the program before it saw it end.
    bool got_signal = false;
    bool disk_is_full = false;
    bool has_report = false;
    bool printed_error = false;
    bool said_it_spares_others = false;
    bool saw_peer_die = false;  ///< This head has seen the link of an unfinished peer close, while the job was running.
    bool ended = false;
  };

  explicit LifecycleChecker(const LifecyclePlan& plan) : plan_(plan), facts_(plan.profs.size()) {}

  Facts& facts(int prof) { return facts_.at(static_cast<size_t>(prof)); }
  /// Returns the number of a new result of that `prof`.
  uint64_t add_result(int prof);
  /// The result is in a report on disk, or has been printed at the end of a run.
  void on_delivered(uint64_t result) { results_.at(result).delivered = true; }
  /// The result is only in the memory of a `prof` whose disk is full, which has told the user so.
  void on_held_in_memory(uint64_t result) { results_.at(result).in_memory = true; }

  void on_announced(uint64_t result) const;
  void on_program_signalled(int prof);
  /// A `prof` that was killed has the status -SIGKILL.
  void on_exit(int prof, int status);
  /// Call it when all have ended, or the time is up.
  void on_end() const;

 private:
  struct Fate {
    int prof = 0;
    bool delivered = false;
    bool in_memory = false;
  };

  void check_launcher_harms_nobody(const std::string& who) const;
  bool some_program_hangs() const;

  const LifecyclePlan& plan_;
  std::vector<Facts> facts_;
  std::vector<Fate> results_;
  bool launcher_is_ending_job_ = false;
};

}  // namespace prof::simulation
