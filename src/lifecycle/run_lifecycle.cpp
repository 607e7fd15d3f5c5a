#include "lifecycle/run_lifecycle.h"

#include <array>
#include <csignal>

#include "base/log.h"

namespace prof {

/// A program that `prof` asks to end is killed after this long.
constexpr Duration kOwnGrace = 2s;
/// A program that a signal from outside asks to end is killed after this long.
constexpr Duration kSignalGrace = 25s;
/// Ranks that end together with their launcher have this long to send their last messages.
constexpr Duration kStragglerGrace = 5s;

RunLifecycle::RunLifecycle(const Config& config)
    : config_(config), exit_{.shares_launcher = config.launcher_ranks > 1} {}

void RunLifecycle::enter(RunPhase phase) {
  constexpr std::array kNames{"joining", "running the program", "between runs", "disassembling",
                              "saving",  "awaiting the head",   "concluding"};
  PROF_DEBUG("run: {} -> {}", kNames.at(static_cast<size_t>(phase_)), kNames.at(static_cast<size_t>(phase)));
  phase_ = phase;
}

void RunLifecycle::say(Notice::Level level, std::string text, Audience audience) {
  on_notice(level);
  actions_.emplace_back(Say{{level, std::move(text)}, audience});
}

std::optional<RunLifecycle::Action> RunLifecycle::take_action() {
  if (results_.take_report_request()) {
    PROF_DEBUG("run: this prof keeps its results itself");
    return OpenReport{membership_.start.merged || membership_.start.name_taken || membership_.alone};
  }
  return take_front(actions_);
}

void RunLifecycle::on_joined(Membership membership) {
  membership_ = std::move(membership);
  stands_alone_ = membership_.alone;
  results_ = ResultRouter(membership_.start.merged);
  start_program(false);
}

void RunLifecycle::start_program(bool again) {
  exit_.ended_by_prof = false;
  exit_.program_status.reset();
  kill_at_ = exit_seen_at_ = std::nullopt;
  enter(RunPhase::kRunning);
  actions_.emplace_back(StartProgram{again});
}

void RunLifecycle::on_program(const ProgramState& program, Instant now) {
  exit_.program_status = program.status;
  if (program.overdue && program.running && !kill_at_) {
    say(Notice::Level::kDegraded,
        "This run has taken far longer than the earlier ones. Ending it; raise --lockstep-timeout if it is only slow.");
    end_job(true, now);
  }
  // The head that was told of the silence may have been lost before it could answer, and a new one knows nothing of it.
  if (has_silent_agent_ && stands_alone_ && !kill_at_)
    on_head(EndJob{membership_.name + " has a process that has been silent, so it is frozen or stopped."}, now);
  if (!program_is_over(program, now)) return;
  if (!program.can_rerun || exit_.stop_signal != 0 || stands_alone_) return enter(RunPhase::kDisassembling);
  if (exit_.job_was_stuck || (exit_.program_failed() && config_.check_exit_code)) {
    actions_.emplace_back(ExplainFailedRun{
        exit_.job_was_stuck ? "hung" : fmt::format("failed with status {}", program.status.value_or(0))});
    return enter(RunPhase::kDisassembling);
  }
  actions_.emplace_back(OfferNextRun{});
  enter(RunPhase::kBetweenRuns);
}

bool RunLifecycle::program_is_over(const ProgramState& program, Instant now) {
  if (program.status && !exit_seen_at_) {
    exit_seen_at_ = now;
    if (kill_at_) end_program(now);  // A shell that dies leaves its children behind.
  }
  if (program.agents_paused && exit_seen_at_) {
    exit_seen_at_ = now;  // The agents' last messages are still in their links.
    return false;
  }
  if (kill_at_) {
    if (program.running && now >= *kill_at_) actions_.emplace_back(SignalProgram{SIGKILL});
    // A process that is stuck in the driver may not die even now.
    return (!program.running && !program.has_agents) || now >= *kill_at_ + kStragglerGrace;
  }
  if (!exit_seen_at_) return false;
  // Ranks that outlive a launcher which succeeded were put in the background on purpose.
  const bool awaited = program.running && program.status == 0;
  return !program.has_agents || (!awaited && now >= *exit_seen_at_ + kStragglerGrace);
}

void RunLifecycle::on_stop_signal(int signal, bool from_terminal, Instant now) {
  PROF_DEBUG("run: stopping on signal {}", signal);
  // Launchers repeat their signals, so only a second Ctrl-C hurries things.
  const bool hurries = std::exchange(exit_.stop_signal, signal) != 0 && from_terminal;
  kill_at_ = std::min(kill_at_.value_or(Instant::max()), hurries ? now : now + kSignalGrace);
  if (phase_ == RunPhase::kBetweenRuns) enter(RunPhase::kDisassembling);
  if (phase_ == RunPhase::kAwaitingHead) actions_.emplace_back(PeerDone{.failed = true});
}

void RunLifecycle::on_head(const EndJob& end, Instant now) {
  if (end.reason.empty()) {
    say(Notice::Level::kInfo, "All results are complete. Ending the program, as --kill asks.", Audience::kUser);
  } else {
    say(Notice::Level::kDegraded, end.reason + " Ending the job; the results so far are kept.");
  }
  // While disassembling, the only descendant that is left to signal is nvdisasm.
  if (phase_ != RunPhase::kDisassembling) end_job(!end.reason.empty(), now);
}

void RunLifecycle::end_job(bool stuck, Instant now) {
  exit_.job_was_stuck = exit_.job_was_stuck || stuck;
  exit_.ended_by_prof = exit_.ended_by_prof || !exit_.program_status;
  end_program(now);
}

void RunLifecycle::end_program(Instant now) {
  actions_.emplace_back(SignalProgram{SIGTERM});
  kill_at_ = std::min(kill_at_.value_or(Instant::max()), now + kOwnGrace);
}

void RunLifecycle::on_rerun_impossible(std::string reason) {
  say(Notice::Level::kError, std::move(reason), Audience::kHead);
  enter(RunPhase::kDisassembling);
}

void RunLifecycle::on_head(const NextRun& next) {
  if (phase_ == RunPhase::kBetweenRuns) next.again ? start_program(true) : enter(RunPhase::kDisassembling);
}

bool RunLifecycle::route(const ReportRecord& record, uint64_t unfetched_bytes) {
  const ResultRouter::Route route = results_.route(record, unfetched_bytes);
  if (route == ResultRouter::Route::kOverflow) {
    say(Notice::Level::kDegraded,
        membership_.name + " keeps its results itself, as the head does not fetch them fast enough" +
            (config_.has_report ? ". Join its report to the head's with --import." : "."),
        Audience::kHead);
  }
  return route == ResultRouter::Route::kUpload;
}

void RunLifecycle::on_last_record(uint64_t recorded) {
  last_record_ = recorded;
  enter(RunPhase::kSaving);
}

void RunLifecycle::on_written(uint64_t written) {
  while (auto line = results_.take_line(written)) say(Notice::Level::kInfo, std::move(*line), Audience::kUser);
  // Once all peers are done, one may exit with a status that makes the launcher kill the rest. So a peer saves its own
  // report first. The head does that before it acknowledges.
  const bool must_save = results_.keeps_results() && membership_.start.peer != 0 && written < last_record_;
  if (phase_ != RunPhase::kSaving || must_save) return;
  actions_.emplace_back(PeerDone{exit_.program_status.value_or(0) != 0 || exit_.stop_signal != 0});
  enter(RunPhase::kAwaitingHead);
}

void RunLifecycle::on_head(const JobDoneAck& ack) {
  if (ack.degraded) on_notice(Notice::Level::kDegraded);
  on_head_left(ack);
}

void RunLifecycle::on_head_lost(const std::string& why) {
  const char* outlook = config_.has_report ? " and writes a report of its own; join the reports with --import" : "";
  if (config_.is_standby) outlook = ", and can no longer be captured";
  say(config_.is_standby ? Notice::Level::kWarning : Notice::Level::kDegraded,
      fmt::format("{} has lost the head on {}: {}. It goes on alone{}.", membership_.name, membership_.head_host, why,
                  outlook));
  on_head_left(std::nullopt);
}

void RunLifecycle::on_head_left(const std::optional<JobDoneAck>& ack) {
  // A `prof` that stands alone hears only from its own head, which knows nothing of the job.
  if (!stands_alone_) {
    results_.on_head_left(ack ? ack->records_stored : 0);
    exit_.other_ranks_have_ended = ack && ack->job_is_over && membership_.peers >= config_.launcher_ranks;
  }
  if (phase_ == RunPhase::kAwaitingHead) {
    exit_.program_status = exit_.program_status.value_or(128 + SIGKILL);  // It is stuck, and has ignored SIGKILL.
    return enter(RunPhase::kConcluding);
  }
  PROF_DEBUG("run: standing alone, as the head {}", ack ? "has left" : "was lost");
  stands_alone_ = true;
  actions_.emplace_back(StandAlone{ack});
  if (phase_ == RunPhase::kBetweenRuns) enter(RunPhase::kDisassembling);
}

void RunLifecycle::on_report_finished() {
  results_.release_lines();
  on_written(UINT64_MAX);
}

int RunLifecycle::conclude(bool results_are_whole, bool node_is_done) {
  exit_.results_are_whole = results_are_whole;
  if (node_is_done && config_.single_node) exit_.other_ranks_have_ended = true;
  if (exit_.spares_other_ranks()) {
    say(Notice::Level::kWarning,
        fmt::format("{} exits with 0 in place of {}, as the launcher would kill any rank that is still at work.",
                    membership_.name, exit_.own_status()),
        Audience::kUser);
  }
  PROF_DEBUG("run: exit status {}", exit_.decide());
  return exit_.decide();
}

}  // namespace prof
