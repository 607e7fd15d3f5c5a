#pragma once

#include <memory>
#include <optional>

#include "orchestrator/cli/options.h"
#include "orchestrator/console/console.h"
#include "orchestrator/job/agents.h"
#include "orchestrator/job/head_link.h"
#include "orchestrator/output/exports.h"
#include "orchestrator/output/progress.h"
#include "orchestrator/process/launcher_process.h"
#include "orchestrator/process/program.h"
#include "orchestrator/process/signals.h"
#include "orchestrator/process/targets.h"
#include "orchestrator/results/announcements.h"
#include "orchestrator/results/disassembler.h"
#include "orchestrator/results/latest_counts.h"
#include "orchestrator/results/recorder.h"
#include "orchestrator/run/application_replay.h"

namespace prof {

/// One profiling run, from the rendezvous to the report. It relays between the agents below it and the head.
class Supervisor {
 public:
  Supervisor(const Options& options, Console& console);

  /// Returns prof's exit status.
  int run();

 private:
  bool join();
  void start_recording(const JobStart& start);
  std::string own_suffix() const;
  ReportPath own_path() const;
  std::string describe_self() const;
  void start_program();
  void supervise();
  /// Returns how many messages there were.
  int pass_on(Poll pace);
  void hurry_gates();
  void wait(Instant deadline);

  void from_agent(uint64_t process, AgentToProf& message);
  void pass_to_head(uint64_t process, AgentEvent& event);
  void from_head(JobUpdate& update);
  void pass_to_agent(ToAgent& to);
  /// Takes a record that another peer has uploaded for the report that we write.
  void from_peer(ReportRecord& record);
  void record(Result result);
  /// A result of any rank, on its way to the report.
  void keep(Result result);
  /// With the head too, if that writes our results.
  void share(ReportRecord record);
  void tell(const Notice& notice);
  /// Tells the user, the report and the head.
  void tell_all(const Notice& notice);
  void go_on_alone();
  void keep_unconfirmed_results();
  /// From now on, and for all results so far.
  void keep_own_results();
  void send_for_report(const ReportRecord& record);
  /// Announces the results that have been saved, and holds back those that cannot be yet.
  void follow_saving();
  void share_counts();
  /// Before the first process has its settings.
  void check_rerun(const Hello& hello);

  void on_signal(const Signals::Received& signal);
  void end_job(bool stuck);
  void end_program(int signal, Duration grace);
  bool program_is_over();
  /// False if there will be no other run.
  bool offer_another_run();
  /// Once the code is ready. Until then it has to be called again.
  void say_done();

  // The end of the run: supervisor_end.cpp.
  int conclude();
  void present_results(Recorder::Outcome& outcome);
  /// The status that our own notices call for, once that cannot make the launcher kill ranks which are still at work.
  int await_own_status(bool results_are_whole);
  void explain_no_results();

  const Options& options_;
  Console& console_;
  Settings settings_;  ///< The options', unless application replay has had to fall back.
  std::optional<Placement> placement_;
  std::optional<LauncherProcess> launcher_;
  std::optional<LoneWriter> lone_writer_;
  std::optional<ReportPath> path_;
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

  JobStart job_;
  int peers_ = 1;
  std::string head_host_;
  bool alone_ = false;         ///< The head was lost or has left, and we stand in for it.
  bool keeps_results_ = true;  ///< They are ours to write and print, not the head's.
  uint64_t records_sent_ = 0;  ///< As in Stored, and so is the next.
  uint64_t records_stored_ = 0;
  uint64_t path_recorded_at_ = 0;  ///< Until the Recorder has got this far, it has not begun our report.
  Announcements announcements_;
  LatestCounts counts_;
  Instant counts_due_;
  FilterStats filter_stats_;
  RunProgress progress_{options_.settings};  ///< Of our agents, and of the peers whose results we write.
  bool heard_peers_filter_stats_ = false;
  bool any_gated_ = false;
  std::optional<JobDoneAck> last_farewell_;  ///< From the real head.
  bool farewell_ = false;
  bool between_runs_ = false;
  bool done_ = false;
  std::optional<uint64_t> done_at_record_;  ///< The last that the Recorder got before the program was over.

  int stop_signal_ = 0;
  bool ended_by_us_ = false;
  bool ended_as_stuck_ = false;
  std::optional<Instant> kill_at_;
  std::optional<Instant> exit_seen_at_;
};

}  // namespace prof
