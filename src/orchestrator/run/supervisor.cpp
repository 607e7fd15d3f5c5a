#include "orchestrator/run/supervisor.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <poll.h>

#include <array>
#include <utility>

#include "base/shell.h"
#include "metrics/variation.h"
#include "model/limits.h"
#include "orchestrator/cli/replay_options.h"
#include "orchestrator/job/head_server.h"
#include "orchestrator/job/joining.h"
#include "orchestrator/output/printing.h"
#include "orchestrator/output/report_files.h"
#include "orchestrator/plan/metric_plan.h"
#include "orchestrator/process/injection.h"

namespace prof {
namespace {

using namespace std::chrono_literals;

/// Between asking the program to end and killing it: when we end it, and when a signal from outside does.
constexpr Duration kOwnGrace = 2s;
constexpr Duration kSignalGrace = 25s;
/// For the last messages of ranks that end together with their launcher.
constexpr Duration kStragglerGrace = 5s;
/// Signals, timers and newcomers wait for no longer than this while gates follow each other.
constexpr Duration kLongestHurry = 2ms;
constexpr int kMessagesPerRound = 256;

}  // namespace

Supervisor::Supervisor(const Options& options, Console& console)
    : options_(options),
      console_(console),
      settings_(options.settings),
      placement_(detect_placement()),
      launcher_(LauncherProcess::find()),
      path_(report_path(options)),
      exports_(options),
      targets_(options.program),
      agents_(console, settings_, placement_ ? placement_->launch() : "",
              launcher_ && launcher_->leaves_orphans() ? launcher_->pid() : 0,
              [this](const Hello& hello) { return targets_.admit(hello, program_ ? program_->pid() : 0); }),
      disassembler_(options.code, signals_.original_mask()) {
  if (!path_ || !placement_ || placement_->size == 1 || options.communicator == CommunicatorKind::kTcp) return;
  path_ = path_->for_writer(lone_writer_.emplace(*placement_));
}

int Supervisor::run() {
  Program::check_exists(options_.command.program.front());
  // The other ranks' nodes need not have these files and folders.
  const bool is_first = !placement_ || placement_->rank == 0;
  if (is_first) exports_.check();
  if (is_first && options_.baseline) open_report(*options_.baseline);
  variables_ = injection_variables(options_, agents_.socket());
  if (options_.settings.reruns()) replay_.emplace(options_);
  if (!join()) return stop_signal_ != 0 ? 128 + stop_signal_ : kExitError;
  console_.stop_waiting();
  Program::adopt_orphans();
  start_program();
  supervise();
  return conclude();
}

void Supervisor::start_program() {
  ended_by_us_ = false;
  kill_at_ = exit_seen_at_ = std::nullopt;
  program_.emplace(options_.command.program, variables_, signals_.original_mask(),
                   Program::Streams{.null_input = options_.program.null_stdin,
                                    .ends_with_us = launcher_ && launcher_->leaves_orphans()});
}

bool Supervisor::join() {
  Joining joining = join_job(options_, path_, signals_, [this] { return recorder_->secure(); });
  stop_signal_ = joining.stop_signal;
  if (!joining.start) {
    for (const Notice& notice : joining.notices) console_.say(notice);
    return false;
  }
  head_link_ = std::move(joining.head_link);
  peers_ = joining.peers;
  head_host_ = joining.head_host;
  alone_ = joining.alone;
  start_recording(*joining.start);
  for (const Notice& notice : joining.notices) tell(notice);
  return true;
}

void Supervisor::start_recording(const JobStart& start) {
  job_ = start;
  if (lone_writer_) job_.run = lone_writer_->mark(job_.run);
  recorder_.emplace(RunInfo{job_.run, PROF_VERSION, "prof " + shell_line(options_.words),
                            fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))), options_.collection.sections});
  keeps_results_ = !start.merged;
  if (path_ && keeps_results_) recorder_->write_to(start.name_taken || alone_ ? own_path() : *path_);
}

std::string Supervisor::own_suffix() const {
  return ".rank" + std::to_string(placement_ ? placement_->rank : job_.peer);
}

ReportPath Supervisor::own_path() const { return path_.value().with_suffix(own_suffix()); }

std::string Supervisor::describe_self() const {
  return fmt::format("Rank {} on {}", placement_ ? placement_->rank : job_.peer, host_name());
}

void Supervisor::wait(Instant deadline) {
  std::array<pollfd, 3> sources{
      {{signals_.descriptor(), POLLIN, 0}, {head_link_->descriptor(), POLLIN, 0}, {agents_.descriptor(), POLLIN, 0}}};
  poll(sources.data(), sources.size(), milliseconds_until(deadline));
}

int Supervisor::pass_on(Poll pace) {
  int messages = 0;
  for (; messages < kMessagesPerRound; ++messages) {
    auto incoming = agents_.receive(pace);
    if (!incoming) break;
    match(
        *incoming, [&](Agents::Said& said) { from_agent(said.process, said.message); },
        [&](const ProcessGone& gone) {
          head_link_->send(ProcessGone{gone.process, gone.silent, kill_at_.has_value()});
        });
  }
  for (; messages < 2 * kMessagesPerRound && !farewell_; ++messages) {
    auto incoming = head_link_->receive(pace);
    if (!incoming) break;
    match(
        *incoming, [&](JobUpdate& update) { from_head(update); }, [&](ReportRecord& record) { from_peer(record); },
        [&](const FilterStats& filter_stats) {
          filter_stats_.add(filter_stats);
          heard_peers_filter_stats_ = true;
        });
    if (!std::holds_alternative<JobUpdate>(*incoming)) return messages + 1;  // Our own agents may be at a gate.
  }
  return messages;
}

void Supervisor::hurry_gates() {
  const Instant start = Clock::now();
  for (Instant now = start; head_link_->is_busy_gating(now) && now < start + kLongestHurry; now = Clock::now()) {
    if (pass_on(Poll::kSpin) == 0) std::this_thread::yield();
  }
}

void Supervisor::supervise() {
  while (!(done_ && farewell_)) {
    follow_saving();
    hurry_gates();
    while (const auto signal = signals_.next()) on_signal(*signal);
    // Until a whole round finds nothing, neither descriptor can be trusted to wake us.
    const int messages = pass_on(Poll::kThorough);
    if (!farewell_ && !head_link_->loss().empty()) {
      farewell_ = true;
      tell({Notice::Level::kDegraded,
            fmt::format("{} has lost the head on {}: {}. It goes on alone{}.", describe_self(), head_host_,
                        head_link_->loss(),
                        path_ ? " and writes a report of its own; join the reports with --import" : "")});
    }
    if (farewell_) {
      keep_unconfirmed_results();
      if (!done_) go_on_alone();
    } else if (!done_ &&
               (done_at_record_ || disassembler_.started() || (between_runs_ && (alone_ || stop_signal_ != 0)))) {
      say_done();
      if (!done_ && done_at_record_) wait(Clock::now() + 2ms);
    } else if (!done_ && !between_runs_ && program_is_over()) {
      between_runs_ = offer_another_run();
      if (!between_runs_) say_done();
    } else if (messages == 0 && !head_link_->is_busy_gating(Clock::now())) {
      wait(std::min(agents_.next_deadline(), head_link_->next_deadline()));
    }
  }
}

void Supervisor::share_counts() {
  counts_due_ = Clock::now() + std::min<Duration>(peers_ * 100ms, 5s);
  for (Coverage& coverage : counts_.take()) {
    coverage.run = job_.run;
    share(std::move(coverage));
  }
}

void Supervisor::follow_saving() {
  if (!done_at_record_ && Clock::now() >= counts_due_) share_counts();
  if (const auto notice = recorder_->take_notice()) tell(*notice);
  const uint64_t written = recorder_->written();
  head_link_->pause_uploads(recorder_->added() - written > limits::kUnwrittenRecords);
  agents_.pause(recorder_->added() - written > 2 * limits::kUnwrittenRecords);
  announcements_.print_up_to({keeps_results_ && written >= path_recorded_at_ ? written : 0, records_stored_}, console_);
}

void Supervisor::say_done() {
  if (!done_at_record_) {
    auto code = disassembler_.finish();
    if (!code) return;
    for (ReportRecord& record : *code) share(std::move(record));
    share_counts();
    done_at_record_ = recorder_->added();
  }
  // Once all have said it, one may exit with a status that has the launcher kill the rest.
  if (keeps_results_ && job_.peer != 0 && recorder_->written() < done_at_record_) return;
  done_ = true;
  if (job_.merged && records_sent_ == 0) head_link_->upload(filter_stats_);
  head_link_->upload(PeerDone{program_->exit().value_or(Program::Exit{}).status != 0 || stop_signal_ != 0});
}

bool Supervisor::offer_another_run() {
  if (!replay_ || stop_signal_ != 0 || alone_) return false;
  const int status = program_->exit().value_or(Program::Exit{128 + SIGKILL}).status;
  const bool failed = status != 0 && !ended_by_us_ && options_.program.check_exit_code;
  if (failed || ended_as_stuck_) {
    std::string text =
        replay_->describe_failure(ended_as_stuck_ ? "hung" : fmt::format("failed with status {}", status));
    if (!text.empty()) tell({Notice::Level::kDegraded, std::move(text)});
    return false;
  }
  for (Result& result : replay_->end_run()) record(std::move(result));
  if (const Notice objection{Notice::Level::kError, replay_->objection()}; !objection.text.empty()) {
    tell_all(objection);
    return false;
  }
  head_link_->upload(replay_->progress());
  return true;
}

void Supervisor::check_rerun(const Hello& hello) {
  const std::string bar = replay_ && agents_.admitted() == 1 ? bar_to_rerun(hello.pid) : "";
  if (bar.empty()) return;
  replay_.reset();
  const std::string warning = keep_to_one_run(options_, bar, settings_);
  if (job_.peer == 0) console_.warn(warning);
}

void Supervisor::from_agent(uint64_t process, AgentToProf& message) {
  const auto to_job_time = [&](int64_t& time_ns) { time_ns = head_link_->clock().to_remote(time_ns) + job_.epoch_ns; };
  match(
      message, [&](AgentEvent& event) { pass_to_head(process, event); },
      [&](const Notice& notice) { tell_all(notice); },
      [&](const PassFault& fault) { tell_all(explain_fault(fault, options_.collection)); },
      [&](Result& result) {
        if (replay_) replay_->note(result);
        record(std::move(result));
      },
      [&](ArrivalRecord& arrival) {
        if (alone_ && job_.peer != 0) return;  // The real head's releases may have the same numbers.
        arrival.run = job_.run;
        arrival.clock_error_ns = head_link_->clock().error_ns();
        for (int64_t* time_ns : {&arrival.called_ns, &arrival.ready_ns, &arrival.started_ns}) to_job_time(*time_ns);
        share(std::move(arrival));
      },
      [&](TracePart& part) {
        part.run = job_.run;
        for (TraceEvent& event : part.events) to_job_time(event.start_ns);
        share(std::move(part));
      },
      [&](NcclChoice& choice) { share(std::move(choice)); },
      [&](Coverage& coverage) { counts_.add(std::move(coverage)); },
      [&](const FilterStats& filter_stats) { filter_stats_.add(filter_stats); },
      [&](const ResumeQuery& query) {
        if (replay_) agents_.send(process, replay_->recall(process, query));
      },
      [&](const SavedCounters& counters) {
        if (replay_) replay_->note(counters);
      },
      [&](const CubinPart& part) { disassembler_.add(part); });
}

void Supervisor::pass_to_head(uint64_t process, AgentEvent& event) {
  if (const auto* hello = std::get_if<Hello>(&event)) check_rerun(*hello);
  if (const auto* exit = std::get_if<AgentExit>(&event); exit != nullptr && replay_) replay_->note(*exit);
  const auto* beat = std::get_if<Heartbeat>(&event);
  if (beat == nullptr || beat->busy || beat->measured || beat->communicating)
    head_link_->send(FromAgent{process, std::move(event)});
}

void Supervisor::record(Result result) {
  result.run = job_.run;
  disassembler_.add(result);
  // The node of a graph that was measured whole was never going to have more than its duration.
  if (result.workload != Workload::kNode || result.status != Status::kTimingOnly) {
    withhold_unsound(result);
    fill_rows(result, options_.collection.sections, options_.collection.known.formulas);
    withhold_unsound(result);  // A formula may combine counters that are each right.
  }
  std::string line;
  if (!result.announced && (result.status == Status::kComplete || result.status == Status::kTimingOnly))
    line = progress_line(result, peers_ > 1 || agents_.has_siblings() || result.process.rank > 0);
  if (job_.merged) send_for_report(result);
  // Even results that the head writes: if it is lost, ours may be the only copy.
  keep(std::move(result));
  if (!line.empty())
    announcements_.add({recorder_->added(), job_.merged ? records_sent_ : UINT64_MAX}, std::move(line));
}

void Supervisor::send_for_report(const ReportRecord& record) {
  if (is_measurement(record)) ++records_sent_;
  if (alone_) return keep_unconfirmed_results();
  if (head_link_->unfetched_bytes() <= limits::kUnfetchedBytes) return head_link_->upload(record);
  job_.merged = false;
  keep_own_results();
  const Notice notice{Notice::Level::kDegraded,
                      describe_self() + " keeps its results itself, as the head does not fetch them fast enough" +
                          (path_ ? ". Join its report to the head's with --import." : ".")};
  tell_all(notice);
}

void Supervisor::keep(Result result) {
  any_gated_ = any_gated_ || result.gate;
  if (auto line = keeps_results_ ? progress_.add(result, Clock::now()) : std::nullopt) console_.info(std::move(*line));
  recorder_->add(std::move(result));
}

void Supervisor::share(ReportRecord record) {
  if (const auto* notice = std::get_if<Notice>(&record)) console_.say(*notice);
  if (job_.merged) send_for_report(record);
  recorder_->add(std::move(record));
}

void Supervisor::tell(const Notice& notice) {
  console_.say(notice);
  recorder_->add(notice);
}

void Supervisor::tell_all(const Notice& notice) {
  tell(notice);
  head_link_->send(notice);
}

void Supervisor::from_head(JobUpdate& update) {
  match(
      update, [&](ToAgent& to) { pass_to_agent(to); }, [&](const Notice& notice) { tell(notice); },
      [&](const Stored& stored) {
        records_stored_ = stored.records.value_or(records_stored_);
        if (!stored.records) keep_own_results();
      },
      [&](const JobDoneAck& farewell) {
        farewell_ = true;
        if (!alone_) last_farewell_ = farewell;
        if (farewell.degraded) console_.note(Notice::Level::kDegraded);
      },
      [&](const EndJob& end) {
        if (end.reason.empty()) {
          console_.info("All results are complete. Ending the program, as --kill asks.");
        } else {
          tell({Notice::Level::kDegraded, end.reason + " Ending the job; the results so far are kept."});
        }
        end_job(!end.reason.empty());
      },
      [&](const NextRun& next) {
        if (!replay_ || done_ || !std::exchange(between_runs_, false)) return;
        if (!next.again) return say_done();
        const std::string line = replay_->begin_run();
        if (job_.peer == 0) console_.info(line);
        start_program();
      },
      [](const AnyOf<JobStart, JoinRejected> auto&) {});  // A head that stands in for another starts a second time.
}

void Supervisor::pass_to_agent(ToAgent& to) {
  match(
      to.message,
      [&](Release& release) {
        if (release.at_ns != 0) release.at_ns = head_link_->clock().to_local(release.at_ns);
        if (alone_) release.gate.reset();  // Our numbers would collide with those that the real head gave out.
      },
      [&](const RankAssigned& assigned) {
        if (replay_) replay_->welcome(to.process, assigned.rank);
      },
      [](const AnyOf<YieldRequest, StopProfiling> auto&) {});
  agents_.send(std::move(to));
}

void Supervisor::from_peer(ReportRecord& record) {
  if (auto* result = std::get_if<Result>(&record)) return keep(std::move(*result));
  if (const auto* notice = std::get_if<Notice>(&record)) console_.note(notice->level);
  recorder_->add(std::move(record));
}

void Supervisor::keep_unconfirmed_results() {
  if (records_sent_ > last_farewell_.value_or(JobDoneAck{}).records_stored) keep_own_results();
}

void Supervisor::keep_own_results() {
  if (std::exchange(keeps_results_, true) || !path_) return;
  recorder_->write_to(own_path());
  path_recorded_at_ = recorder_->added();
}

void Supervisor::go_on_alone() {
  alone_ = true;
  farewell_ = false;
  auto head = std::make_unique<HeadServer>(options_.settings, Rendezvous(), options_.shmem_peers,
                                           [this] { return recorder_->secure(); });
  head->succeed(last_farewell_);
  job_.epoch_ns += head_link_->clock().offset_ns(to_nanoseconds(Clock::now()));
  head_link_ = std::move(head);
  head_link_->send(introduce(options_, 1));
  for (FromAgent& event : agents_.replay()) head_link_->send(std::move(event));
}

void Supervisor::on_signal(const Signals::Received& signal) {
  if (signal.number == SIGCHLD || signal.number == SIGPIPE || signal.number == SIGXFSZ) return;
  // In the background of a script the program ignores SIGINT. One that was aimed at us is still meant.
  const bool ignored = signal.number == SIGINT && signals_.inherited_ignoring_interrupts();
  if (ignored && signal.from_terminal) return;
  if (!signal.from_terminal) program_->signal_first(ignored ? SIGTERM : signal.number);
  if (!signal.asks_to_stop()) return;
  if (done_) head_link_->upload(PeerDone{true});
  disassembler_.hurry();
  // Launchers repeat their signals, so only a second Ctrl-C hurries things.
  const bool again = std::exchange(stop_signal_, signal.number) != 0;
  end_program(0, again && signal.from_terminal ? 0s : kSignalGrace);
}

void Supervisor::end_job(bool stuck) {
  if (disassembler_.started()) return;
  ended_as_stuck_ = ended_as_stuck_ || stuck;
  ended_by_us_ = ended_by_us_ || !program_->exit();
  end_program(SIGTERM, kOwnGrace);
}

void Supervisor::end_program(int signal, Duration grace) {
  if (signal != 0) Program::signal_all(signal);
  kill_at_ = std::min(kill_at_.value_or(Instant::max()), Clock::now() + grace);
}

bool Supervisor::program_is_over() {
  const bool running = program_->reap();
  const Instant now = Clock::now();
  if (replay_ && !kill_at_ && running && replay_->overdue(now)) {
    tell({Notice::Level::kDegraded,
          "This run has taken far longer than the earlier ones. Ending it; raise --lockstep-timeout if it is only "
          "slow."});
    end_job(true);
  }
  if (program_->exit() && !exit_seen_at_) {
    exit_seen_at_ = now;
    if (kill_at_) end_program(SIGTERM, kOwnGrace);  // A shell that dies leaves its children behind.
  }
  if (agents_.is_paused() && exit_seen_at_) {
    exit_seen_at_ = now;  // Their last messages are still in their links.
    return false;
  }
  if (kill_at_) {
    if (running && now >= *kill_at_) Program::signal_all(SIGKILL);
    // A process stuck in the driver may not die even now.
    return (!running && agents_.empty()) || now >= *kill_at_ + kStragglerGrace;
  }
  if (!exit_seen_at_) return false;
  // Ranks that outlive a launcher which succeeded were put in the background on purpose.
  const bool awaited = running && program_->exit()->status == 0;
  return agents_.empty() || (!awaited && now >= *exit_seen_at_ + kStragglerGrace);
}

}  // namespace prof
