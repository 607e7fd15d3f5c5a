#include "orchestrator/supervisor.h"

#include <fmt/chrono.h>
#include <fmt/format.h>
#include <poll.h>

#include <array>
#include <cstring>
#include <utility>

#include "filter/number_list.h"
#include "metrics/variation.h"
#include "model/shell.h"
#include "orchestrator/diagnosis.h"
#include "orchestrator/import.h"
#include "orchestrator/injection.h"
#include "orchestrator/joining.h"
#include "orchestrator/local_head.h"
#include "orchestrator/metric_plan.h"
#include "orchestrator/printing.h"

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
      placement_(detect_placement()),
      path_(report_path(options)),
      exports_(options),
      targets_(options.program),
      agents_(console, options.settings, placement_ ? placement_->launch() : "",
              [this](const Hello& hello) { return targets_.admit(hello, program_ ? program_->pid() : 0); }),
      disassembler_(options.code, signals_.original_mask()) {}

int Supervisor::run() {
  Program::check_exists(options_.command.program.front());
  // The other ranks' nodes need not have these files and folders.
  const bool is_first = !placement_ || placement_->rank == 0;
  if (is_first) exports_.check();
  if (is_first && options_.baseline) open_report(*options_.baseline);
  variables_ = injection_variables(options_, agents_.socket());
  if (options_.settings.reruns()) replay_.emplace(options_);
  if (!join()) return stop_signal_ != 0 ? 128 + stop_signal_ : kExitError;
  start_program();
  supervise();
  return conclude();
}

void Supervisor::start_program() {
  ended_by_us_ = false;
  kill_at_ = exit_seen_at_ = std::nullopt;
  program_.emplace(options_.command.program, variables_, signals_.original_mask(),
                   Program::Streams{options_.program.null_stdin});
}

bool Supervisor::join() {
  Joining joining = join_job(options_, path_, signals_, [this] { return recorder_->secure(); });
  stop_signal_ = joining.stop_signal;
  if (!joining.start) {
    for (const Notice& notice : joining.notices) console_.say(notice);
    return false;
  }
  uplink_ = std::move(joining.uplink);
  peers_ = joining.peers;
  head_host_ = joining.head_host;
  alone_ = joining.alone;
  start_recording(*joining.start);
  for (const Notice& notice : joining.notices) tell(notice);
  return true;
}

void Supervisor::start_recording(const JobStart& start) {
  job_ = start;
  recorder_.emplace(RunInfo{start.run, PROF_VERSION, "prof " + shell_line(options_.words),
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
      {{signals_.descriptor(), POLLIN, 0}, {uplink_->descriptor(), POLLIN, 0}, {agents_.descriptor(), POLLIN, 0}}};
  poll(sources.data(), sources.size(), milliseconds_until(deadline));
}

int Supervisor::pass_on(Pace pace) {
  int messages = 0;
  for (; messages < kMessagesPerRound; ++messages) {
    auto envelope = agents_.receive(pace);
    if (!envelope) break;
    from_agent(std::move(*envelope));
  }
  for (; messages < 2 * kMessagesPerRound && !farewell_; ++messages) {
    auto envelope = uplink_->receive(pace);
    if (!envelope) break;
    const bool is_result = is_freight(envelope->message);
    from_head(std::move(*envelope));
    if (is_result) return messages + 1;  // Our own agents may be at a gate.
  }
  return messages;
}

void Supervisor::hurry_gates() {
  const Instant start = Clock::now();
  for (Instant now = start; uplink_->is_busy_gating(now) && now < start + kLongestHurry; now = Clock::now()) {
    if (pass_on(Pace::kHurried) == 0) std::this_thread::yield();
  }
}

void Supervisor::supervise() {
  while (!(done_ && farewell_)) {
    uplink_->pause_freight(recorder_->is_behind());
    hurry_gates();
    while (const auto signal = signals_.next()) on_signal(*signal);
    // Until a whole round finds nothing, neither descriptor can be trusted to wake us.
    const int messages = pass_on(Pace::kThorough);
    if (!farewell_ && !uplink_->loss().empty()) {
      farewell_ = true;
      tell({Notice::Level::kDegraded,
            fmt::format("{} has lost the head on {}: {}. It goes on alone{}.", describe_self(), head_host_,
                        uplink_->loss(),
                        path_ ? " and writes a report of its own; join the reports with --import" : "")});
    }
    if (farewell_) {
      keep_unconfirmed_results();
      if (!done_) go_on_alone();
    } else if (!done_ && (disassembler_.started() || (between_runs_ && (alone_ || stop_signal_ != 0)))) {
      say_done();
    } else if (!done_ && !between_runs_ && program_is_over()) {
      between_runs_ = offer_another_run();
      if (!between_runs_) say_done();
    } else if (messages == 0 && !uplink_->is_busy_gating(Clock::now())) {
      wait(std::min(agents_.next_deadline(), uplink_->next_deadline()));
    }
  }
}

void Supervisor::say_done() {
  auto code = disassembler_.finish();
  if (!code) return;
  for (Message& message : *code) share(std::move(message));
  done_ = true;
  if (job_.merged && results_sent_ == 0) uplink_->send({.message = census_});
  uplink_->send({.message = PeerDone{program_->exit().value_or(Program::Exit{}).status != 0 || stop_signal_ != 0}});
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
    tell(objection);
    uplink_->send({.message = objection});
    return false;
  }
  uplink_->send({.message = replay_->progress()});
  return true;
}

void Supervisor::from_agent(Envelope envelope) {
  if (auto answer = replay_ ? replay_->hear(envelope) : std::nullopt) return agents_.send(std::move(*answer));
  if (std::holds_alternative<Parked>(envelope.message)) return;
  if (auto* result = std::get_if<Result>(&envelope.message)) return record(std::move(*result));
  if (const auto* census = std::get_if<Census>(&envelope.message)) return census_.add(*census);
  if (is_for_report(envelope.message)) return share(std::move(envelope.message));
  if (const auto* part = std::get_if<CubinPart>(&envelope.message)) return disassembler_.add(*part);
  if (const auto* fault = std::get_if<PassFault>(&envelope.message))
    envelope.message = explain_fault(*fault, options_.collection);
  if (const auto* notice = std::get_if<Notice>(&envelope.message)) tell(*notice);
  if (auto* gone = std::get_if<ProcessGone>(&envelope.message)) gone->expected = kill_at_.has_value();
  const auto* beat = std::get_if<Heartbeat>(&envelope.message);
  if (beat == nullptr || beat->busy || beat->measured || beat->communicating) uplink_->send(envelope);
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
  if (!result.announced && (result.status == Status::kComplete || result.status == Status::kTimingOnly)) {
    console_.info(progress_line(result, peers_ > 1 || agents_.has_siblings() || result.process.rank > 0));
  }
  if (job_.merged) {
    ++results_sent_;
    if (alone_) {
      keep_unconfirmed_results();
    } else {
      uplink_->send({.message = result});
    }
  }
  // Even results that the head writes: if it is lost, ours may be the only copy.
  keep(std::move(result));
}

void Supervisor::keep(Result result) {
  any_gated_ = any_gated_ || result.gate;
  if (auto line = keeps_results_ ? progress_.add(result, Clock::now()) : std::nullopt) console_.info(std::move(*line));
  recorder_->add(std::move(result));
}

void Supervisor::share(Message message) {
  if (const auto* notice = std::get_if<Notice>(&message)) console_.say(*notice);
  const auto to_job_time = [&](int64_t& time_ns) { time_ns = uplink_->clock().to_remote(time_ns) + job_.epoch_ns; };
  if (auto* passage = std::get_if<Passage>(&message)) {
    if (alone_ && job_.peer != 0) return;  // The real head's meetings may have the same numbers.
    passage->run = job_.run;
    passage->clock_error_ns = uplink_->clock().error_ns();
    for (int64_t* time_ns : {&passage->called_ns, &passage->ready_ns, &passage->started_ns}) to_job_time(*time_ns);
  } else if (auto* coverage = std::get_if<Coverage>(&message)) {
    coverage->run = job_.run;
  } else if (auto* part = std::get_if<TracePart>(&message)) {
    part->run = job_.run;
    for (TraceEvent& event : part->events) to_job_time(event.start_ns);
    has_traced_ = true;
    if (job_.merged && alone_) keep_unconfirmed_results();
  }
  if (job_.merged && !alone_) uplink_->send({.message = message});
  recorder_->add(std::move(message));
}

void Supervisor::tell(const Notice& notice) {
  console_.say(notice);
  recorder_->add(notice);
}

void Supervisor::from_head(Envelope envelope) {
  if (auto* release = std::get_if<Release>(&envelope.message); release != nullptr && release->at_ns != 0)
    release->at_ns = uplink_->clock().to_local(release->at_ns);
  if (const auto* notice = std::get_if<Notice>(&envelope.message)) {
    if (envelope.process != kPrintedElsewhere) return tell(*notice);
    console_.note(notice->level);
    recorder_->add(*notice);
  } else if (auto* result = std::get_if<Result>(&envelope.message)) {
    keep(std::move(*result));
  } else if (is_for_report(envelope.message)) {
    recorder_->add(std::move(envelope.message));
  } else if (const auto* census = std::get_if<Census>(&envelope.message)) {
    census_.add(*census);
    heard_peers_census_ = true;
  } else if (const auto* farewell = std::get_if<Farewell>(&envelope.message)) {
    farewell_ = true;
    if (!alone_) last_farewell_ = *farewell;
    if (farewell->degraded) console_.note(Notice::Level::kDegraded);
  } else if (const auto* end = std::get_if<EndJob>(&envelope.message)) {
    if (end->reason.empty()) {
      console_.info("All results are complete. Ending the program, as --kill asks.");
    } else {
      tell({Notice::Level::kDegraded, end->reason + " Ending the job; the results so far are kept."});
    }
    end_job(!end->reason.empty());
  } else if (const auto* next = std::get_if<NextRun>(&envelope.message)) {
    if (!replay_ || done_ || !std::exchange(between_runs_, false)) return;
    if (!next->again) return say_done();
    const std::string line = replay_->begin_run();
    if (job_.peer == 0) console_.info(line);
    start_program();
  } else if (auto* release = std::get_if<Release>(&envelope.message); release != nullptr && alone_) {
    release->gate.reset();  // Our numbers would collide with those that the real head gave out.
    agents_.send(envelope);
  } else {
    const auto* welcome = std::get_if<Welcome>(&envelope.message);
    if (welcome != nullptr && replay_) replay_->welcome(envelope.process, welcome->rank);
    agents_.send(envelope);
  }
}

void Supervisor::keep_unconfirmed_results() {
  const uint64_t confirmed = last_farewell_ ? last_farewell_->results_stored : 0;
  const bool lost_trace = has_traced_ && job_.merged && (!last_farewell_ || !done_);
  if ((results_sent_ <= confirmed && !lost_trace) || std::exchange(keeps_results_, true) || !path_) return;
  recorder_->write_to(own_path());
}

void Supervisor::go_on_alone() {
  alone_ = true;
  farewell_ = false;
  auto head = std::make_unique<LocalHead>(options_.settings, Meeting(), options_.shmem_peers,
                                          [this] { return recorder_->secure(); });
  head->succeed(last_farewell_);
  job_.epoch_ns += uplink_->clock().offset_ns(to_nanoseconds(Clock::now()));
  uplink_ = std::move(head);
  uplink_->send({.message = introduce(options_, 1)});
  for (const Envelope& envelope : agents_.replay()) uplink_->send(envelope);
}

void Supervisor::on_signal(const Signals::Received& signal) {
  if (signal.number == SIGCHLD || signal.number == SIGPIPE || signal.number == SIGXFSZ) return;
  // In the background of a script the program ignores SIGINT. One that was aimed at us is still meant.
  const bool ignored = signal.number == SIGINT && signals_.inherited_ignoring_interrupts();
  if (ignored && signal.from_terminal) return;
  if (!signal.from_terminal) program_->signal_first(ignored ? SIGTERM : signal.number);
  if (!signal.asks_to_stop()) return;
  if (done_) uplink_->send({.message = PeerDone{true}});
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

int Supervisor::conclude() {
  Recorder::Outcome outcome = recorder_->finish(options_.collection.known.formulas);
  signals_.restore();
  const Program::Exit exit = program_->exit().value_or(Program::Exit{128 + SIGKILL, SIGKILL});
  const bool failed = exit.status != 0 && !ended_by_us_;
  const bool reported = failed && options_.program.check_exit_code;
  if (reported && exit.signal != 0) {
    console_.error(fmt::format("The application was killed by signal {} ({}).", exit.signal, strsignal(exit.signal)));
  } else if (reported) {
    console_.error(fmt::format("The application returned an error code ({}).", exit.status));
  }
  const bool has_results = !outcome.store.empty();
  if (keeps_results_ && has_results && !any_gated_ && !alone_ && !options_.settings.lockstep_nvtx.include.empty()) {
    console_.warn(
        "No launch was gated, as none was inside --lockstep-nvtx-include. A push/pop range needs a / after its name.");
  }
  if (keeps_results_ && has_results) {
    // Several profs with results of their own must not write one file.
    const bool is_one_of_many = job_.peer != 0 || (placement_ && placement_->rank != 0);
    const bool exported = exports_.write(outcome.store, is_one_of_many ? own_suffix() : "", console_);
    if (!exported && outcome.path.empty() && !options_.prints_results) print_results(outcome.store, options_, console_);
  }
  const bool refused = !outcome.refusal.empty();
  if (keeps_results_ && refused) console_.error("The report could not take " + outcome.refusal + ".");
  if (keeps_results_ && has_results) present(outcome, options_, console_);
  if (keeps_results_ && !has_results && !refused) explain_no_results();
  return failed ? exit.status : console_.exit_status();
}

void Supervisor::explain_no_results() {
  if (options_.settings.trace) return console_.warn("Nothing was traced: no process that was asked for used CUDA.");
  const NumberList ranks(options_.settings.ranks);
  const bool one_rank = placement_ && !agents_.has_siblings() && !heard_peers_census_;
  if (one_rank && !ranks.contains(placement_->rank) && ranks.least() < placement_->size) {
    return console_.info(describe_self() + " has no results, as --ranks leaves it out.");
  }
  console_.warn("No kernels were profiled.");
  if (const auto& names = targets_.left_out(); !names.empty()) {
    console_.warn("--target-processes or its filter left out processes that used CUDA: " +
                  shell_line({names.begin(), names.end()}));
  }
  for (std::string& line : explain_no_match(census_, options_.settings, options_.command))
    console_.warn(std::move(line));
}

}  // namespace prof
