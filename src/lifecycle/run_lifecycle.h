#pragma once

#include "base/clock.h"
#include "lifecycle/exit_status.h"
#include "lifecycle/result_router.h"

namespace prof {

enum class RunPhase { kJoining, kRunning, kBetweenRuns, kDisassembling, kSaving, kAwaitingHead, kConcluding };
/// Says who gets a notice. Each audience includes those before it.
enum class Audience { kUser, kReport, kHead };

/// The life of one `prof`, as a state machine with no clock, thread, socket or file. The caller reports each event, and
/// then carries out `take_action` until there is none.
///
///   kJoining -> kRunning -----> kDisassembling -> kSaving -> kAwaitingHead -> kConcluding
///                 |  ^            ^
///                 v  |            |       (only under application replay)
///               kBetweenRuns -----'
///
/// Two things can happen in any phase. If the head leaves or is lost, this `prof` stands alone: it becomes the head of
/// its own agents. If a signal asks it to stop, the program gets a deadline. After either there is no further run.
class RunLifecycle {
 public:
  struct Config {
    bool has_report = false;  ///< -o was given.
    bool check_exit_code = true;
    int launcher_ranks = 0;  ///< The launcher above this `prof` has this many ranks. It is 0 if there is no launcher.
    bool single_node = false;
    bool is_standby = false;  ///< Nothing that befalls `prof` or a capture may then change the job's exit status.
  };
  struct Membership {
    JobStart start;
    int peers = 1;
    bool alone = false;  ///< The head was never found.
    std::string head_host;
    std::string name;  ///< Messages call this `prof` so, as in "Rank 3 on gpu07".
  };
  struct ProgramState {
    bool running = false;       ///< The program or one of its descendants is alive.
    std::optional<int> status;  ///< It is set once the first process has ended.
    bool has_agents = false;
    bool agents_paused = false;
    bool can_rerun = false;  ///< Application replay is in use.
    bool overdue = false;    ///< This run of application replay has taken far longer than the earlier ones.
  };

  struct StartProgram {
    bool again = false;
  };
  /// Send the signal to the program and all its descendants.
  struct SignalProgram {
    int signal = 0;
  };
  /// Record the results of this run of application replay. Then upload RunEnded, or call `on_rerun_impossible`.
  struct OfferNextRun {};
  /// Tell the user which pass of application replay has "hung" or "failed with status N".
  struct ExplainFailedRun {
    std::string how;
  };
  /// Give the Recorder its report, and call `on_report_opened`.
  struct OpenReport {
    bool with_rank_suffix = false;
  };
  /// Replace the link to the head by a head of our own. There is no `ack` if the old head was lost.
  struct StandAlone {
    std::optional<JobDoneAck> ack;
  };
  struct Say {
    Notice notice;
    Audience audience = Audience::kReport;
  };
  /// A PeerDone is to be uploaded.
  using Action =
      std::variant<StartProgram, SignalProgram, OfferNextRun, ExplainFailedRun, OpenReport, StandAlone, Say, PeerDone>;

  explicit RunLifecycle(const Config& config);

  void on_joined(Membership membership);
  /// Call it several times a second in kRunning.
  void on_program(const ProgramState& program, Instant now);
  void on_stop_signal(int signal, bool from_terminal, Instant now);
  /// An agent has been reported to the head as silent, to which a head answers with EndJob.
  void on_agent_silent() { has_silent_agent_ = has_silent_agent_ || !stands_alone_; }
  void on_rerun_impossible(std::string reason);
  /// Ends kDisassembling. The run's last record is number `recorded` among the Recorder's.
  void on_last_record(uint64_t recorded);
  void on_report_opened(uint64_t recorded) { results_.on_report_opened(recorded); }
  /// The Recorder has written its first `written` records.
  void on_written(uint64_t written);
  /// Counts a notice towards the exit status.
  void on_notice(Notice::Level level) {
    if (!config_.is_standby) exit_.worst_notice = std::max(exit_.worst_notice, level);
  }

  void on_head(const Stored& stored) { results_.on_stored(stored); }
  void on_head(const NextRun& next);
  void on_head(const EndJob& end, Instant now);
  void on_head(const JobDoneAck& ack);
  void on_head_lost(const std::string& why);

  /// Returns whether to upload one of this `prof`'s own records. The Recorder gets it in either case.
  bool route(const ReportRecord& record, uint64_t unfetched_bytes);
  /// Prints the line once the result that was routed last, the Recorder's number `recorded`, is on disk.
  void announce(std::string line, uint64_t recorded) { results_.hold_line(std::move(line), recorded); }
  void on_report_finished();
  /// Returns the exit status. `node_is_done` says that the launcher's other ranks on this node were seen to end.
  int conclude(bool results_are_whole, bool node_is_done);

  std::optional<Action> take_action();
  RunPhase phase() const { return phase_; }
  const Membership& membership() const { return membership_; }
  bool stands_alone() const { return stands_alone_; }
  bool is_ending_program() const { return kill_at_.has_value(); }
  const ResultRouter& results() const { return results_; }
  const ExitStatus& exit_status() const { return exit_; }

 private:
  void enter(RunPhase phase);
  void say(Notice::Level level, std::string text, Audience audience = Audience::kReport);
  void start_program(bool again);
  void end_job(bool stuck, Instant now);
  void end_program(Instant now);
  bool program_is_over(const ProgramState& program, Instant now);
  void on_head_left(const std::optional<JobDoneAck>& ack);

  Config config_;
  Membership membership_;
  RunPhase phase_ = RunPhase::kJoining;
  bool stands_alone_ = false;
  bool has_silent_agent_ = false;
  ResultRouter results_{true};
  ExitStatus exit_;
  std::optional<Instant> kill_at_;
  std::optional<Instant> exit_seen_at_;
  uint64_t last_record_ = 0;
  std::deque<Action> actions_;
};

}  // namespace prof
