#pragma once

#include <memory>
#include <set>

#include "filter/syntax/number_list.h"
#include "lifecycle/run_lifecycle.h"
#include "orchestrator/cli/options.h"
#include "orchestrator/job/agents.h"
#include "orchestrator/output/exports.h"
#include "orchestrator/output/progress.h"
#include "orchestrator/process/launcher_process.h"
#include "orchestrator/process/program.h"
#include "orchestrator/process/signals.h"
#include "orchestrator/process/targets.h"
#include "orchestrator/results/disassembler.h"
#include "orchestrator/results/latest_counts.h"
#include "orchestrator/results/own_ranks.h"
#include "orchestrator/results/recorder.h"
#include "orchestrator/run/application_replay.h"

namespace prof {

/// Carries out one profiling run, from the rendezvous to the report. It passes messages between its agents and the
/// head, and does to processes, sockets and files what its RunLifecycle decides.
class Supervisor {
 public:
  Supervisor(const Options& options, Console& console);

  /// Returns prof's exit status.
  int run();

 private:
  bool join();
  void supervise();
  /// Tells the RunLifecycle how the program, the disassembler and the Recorder are getting on.
  void report_progress();
  void on_signal(const Signals::Received& signal);
  /// Carries out the RunLifecycle's pending actions.
  void act();
  void start_program(bool again);
  void offer_next_run();
  void stand_alone(const std::optional<JobDoneAck>& ack);
  void say(const Notice& notice, Audience audience = Audience::kReport);
  const JobStart& job() const { return lifecycle_.membership().start; }
  std::string rank_suffix() const;

  // These are in supervisor_messages.cpp.
  /// Handles the waiting messages of the agents and the head, and returns how many there were.
  int pass_on(Poll pace);
  void from_agent(uint64_t process, AgentToProf& message);
  /// Puts the times in a record of this `prof`'s agents on the job's clock.
  void convert_times(ReportRecord& record) const;
  void pass_to_head(uint64_t process, AgentEvent& event);
  /// Gives up application replay, before the first agent has its settings, if that process cannot be run twice.
  void check_rerun(const Hello& hello);
  void from_head(JobUpdate& update);
  void pass_to_agent(ToAgent& to);
  /// Completes a result of this `prof`'s own agents, and submits it.
  void submit_result(Result result);
  /// Records one of this `prof`'s own records, and uploads it if the head writes the report.
  void submit(ReportRecord own);
  void submit_counts();
  /// Gives the Recorder a record of any `prof`.
  void record(ReportRecord record);

  // These are in supervisor_standby.cpp.
  void from_standby_agent(uint64_t process, AgentToProf& message);
  void pass_to_capture(uint64_t process, CaptureRecord record);
  /// Ends the capture on this `prof`'s agents while the head is silent, as they may be waiting for it.
  void watch_head();

  // These are in supervisor_end.cpp.
  int conclude();
  /// Returns false if it has printed an error.
  bool present_results(Recorder::Outcome& outcome);
  void explain_no_results();

  const Options& options_;
  Console& console_;
  Settings settings_;  ///< The agents get these. They differ from the options' if application replay was given up.
  std::optional<Placement> placement_;
  std::optional<LauncherProcess> launcher_;
  std::optional<LoneWriter> lone_writer_;
  std::optional<ReportPath> path_;
  RunLifecycle lifecycle_;
  Exports exports_;
  Signals signals_;
  Targets targets_;
  Agents agents_;
  std::optional<Recorder> recorder_;
  std::unique_ptr<HeadLink> head_link_;
  std::map<std::string, std::string> variables_;
  std::optional<Program> program_;
  std::optional<ApplicationReplay> replay_;
  Disassembler disassembler_;

  int64_t epoch_ns_ = 0;  ///< Adding this to the present head's steady clock gives the job's time.
  OwnRanks own_ranks_;
  const NumberList wanted_ranks_{settings_.ranks};
  LatestCounts counts_;
  Instant counts_due_;
  RunProgress progress_{options_.settings};
  FilterStats filter_stats_;
  bool heard_peers_filter_stats_ = false;
  bool any_result_ = false;
  bool any_gated_ = false;
  Instant next_release_;  ///< While the head of a job on standby is silent, the agents are released again by then.
  std::set<uint64_t>
      overflowed_;  ///< These agents' captures have been ended, as the head does not fetch their results.
  std::set<std::string> told_head_;  ///< A text that names no rank is said once, however many agents send it.
};

}  // namespace prof
