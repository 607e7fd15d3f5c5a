#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "protocol/message.h"

namespace prof {

/// Does the bookkeeping of application replay for the ranks below one `prof`. It pairs the launches of each run with
/// those of the first, and knows which results still lack passes.
class AppReplayMatcher {
 public:
  /// One launch of the first run.
  struct Slot {
    std::string process;
    std::string description;
    std::string chip;
    std::optional<Result> result;  ///< The result is kept only while it lacks passes.
    uint32_t passes_before = 0;    ///< It had this many passes when the current run began.
    int seen_in_run = 0;
  };

  explicit AppReplayMatcher(AppPairing pairing) : pairing_(pairing) {}

  /// Runs are counted from 1.
  int run() const { return run_; }
  /// Finds the result that a launch continues, without its counters. A process has the same name in every run.
  ResumeState resume(const std::string& process, const ResumeQuery& launch);
  void note(const Result& result);

  /// Call this if the program has ended by itself. It returns the results that relaxed pairing gives up on.
  std::vector<Result> end_run();
  void begin_run();

  /// Describes the first difference from the first run, or is empty if there is none.
  const std::string& mismatch() const { return mismatch_; }
  RunEnded progress() const;
  /// Returns the latest slot that this run was to add a pass to, or else any that lacks one, or else null.
  const Slot* due() const;

 private:
  /// One process's launches. `in_order` and `by_key` hold the first run's slots, and the rest counts the current run.
  struct Launches {
    std::vector<uint64_t> in_order;
    std::map<uint64_t, std::vector<uint64_t>> by_key;
    std::map<uint64_t, size_t> seen_by_key;
    size_t seen_in_all = 0;
  };

  void differs(const std::string& how);

  AppPairing pairing_;
  int run_ = 1;
  std::map<std::string, Launches> processes_;
  std::map<uint64_t, Slot> slots_;
  uint64_t latest_ = 0;
  bool advanced_ = false;
  std::string mismatch_;
};

}  // namespace prof
