#pragma once

#include <map>

#include "orchestrator/cli/options.h"
#include "orchestrator/run/counter_image_store.h"
#include "passes/app_replay_matcher.h"

namespace prof {

/// One `prof`'s side of running the program once a pass.
class ApplicationReplay {
 public:
  explicit ApplicationReplay(const Options& options);

  /// A process has been given its rank.
  void welcome(uint64_t process, int rank);
  ResumeState recall(uint64_t process, const ResumeQuery& query);
  void note(const Result& result) { reruns_.note(result); }
  void note(const SavedCounters& counters);
  void note(const AgentExit& exit) { started_mpi_ = started_mpi_ || exit.started_mpi; }

  /// Why the program must not run again, apart from its own failure. Empty if it may.
  std::string objection() const;
  /// A later run has taken far longer than the first.
  bool overdue(Instant now) const;
  /// The program has ended in good order. Returns results that have changed.
  std::vector<Result> end_run();
  RunEnded progress() const { return reruns_.progress(); }
  /// Returns a line for the user.
  std::string begin_run();
  /// Says which pass this run was for, when it has `ended_how`. Empty if no result lacks one.
  std::string describe_failure(const std::string& ended_how) const;

 private:
  const Options& options_;
  AppReplayMatcher reruns_;
  CounterImageStore parking_;
  std::string failure_;
  bool started_mpi_ = false;
  std::map<uint64_t, std::string> names_;  ///< Of this run's processes.
  std::map<int, int> processes_of_rank_;
  off_t input_offset_;
  Instant run_began_;
  std::optional<Duration> longest_run_;
};

}  // namespace prof
