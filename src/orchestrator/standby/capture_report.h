#pragma once

#include <deque>

#include "orchestrator/output/exports.h"
#include "orchestrator/output/progress.h"
#include "orchestrator/results/disassembler.h"
#include "orchestrator/results/recorder.h"

namespace prof {

/// Makes the report of one capture from its records, as they come, and ends as any run does: with the exports, the page
/// and an exit status.
class CaptureReport {
 public:
  CaptureReport(const Options& options, Console& console, const sigset_t& signal_mask);

  void add(CaptureRecord record);
  void say(const Notice& notice);
  /// Prints the lines of the results that have reached the disk.
  void announce();
  bool has_room() const { return recorder_.backlog() == Recorder::Backlog::kShort; }
  void set_ranks(int ranks);
  /// Adds the code for the source page. If `is_interrupted` becomes true, the SASS that is not ready is left out.
  void disassemble(const std::function<bool()>& is_interrupted);
  /// Returns the exit status.
  int finish();

 private:
  void add_to_report(ReportRecord record);
  bool present_results(Recorder::Outcome& outcome);
  void explain_no_results();

  const Options& options_;
  Console& console_;
  const std::string run_;
  Exports exports_;
  Disassembler disassembler_;
  Recorder recorder_;
  RunProgress progress_{options_.settings};
  FilterStats filter_stats_;
  std::deque<std::pair<uint64_t, std::string>> unannounced_;  ///< Each line has its result's number in the Recorder.
  int ranks_ = 0;
  Notice::Level worst_notice_ = Notice::Level::kInfo;
};

/// Says why the report or an export could not be written now, or returns an empty text. Ask before the job is
/// disturbed in vain.
std::string output_problem(const Options& options);

}  // namespace prof
