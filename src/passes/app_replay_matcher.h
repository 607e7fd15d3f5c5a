#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "protocol/message.h"

namespace prof {

/// Application replay for the ranks below one `prof`: pairs the launches of each run with those of the first, and
/// knows which results lack passes.
class AppReplayMatcher {
 public:
  /// One launch of the first run.
  struct Slot {
    std::string process;
    std::string description;
    std::string chip;
    std::optional<Result> result;  ///< While it lacks passes.
    uint32_t passes_before = 0;    ///< When this run began.
    int seen_in_run = 0;
  };

  explicit AppReplayMatcher(AppPairing pairing) : pairing_(pairing) {}

  /// From 1.
  int run() const { return run_; }
  /// `process` names a process the same way in every run. The answer lacks the counters.
  ResumeState recall(const std::string& process, const ResumeQuery& launch);
  void note(const Result& result);

  /// The program has ended by itself. Returns the results that relaxed pairing gives up on, with a note.
  std::vector<Result> end_run();
  void begin_run();

  /// The first difference from the first run; empty if there is none.
  const std::string& mismatch() const { return mismatch_; }
  RunEnded progress() const;
  /// The latest that this run was to add a pass to, or failing that any that lacks one. Null if none does.
  const Slot* due() const;

 private:
  struct Launches {
    std::vector<uint64_t> in_order;  ///< Slots, as are the next.
    std::map<uint64_t, std::vector<uint64_t>> by_likeness;
    std::map<uint64_t, size_t> seen;  ///< In this run, by likeness.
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
