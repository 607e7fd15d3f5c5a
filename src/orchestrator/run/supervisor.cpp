#include "orchestrator/run/supervisor.h"

#include <fmt/chrono.h>
#include <poll.h>
#include <unistd.h>

#include <array>

#include "base/shell.h"
#include "orchestrator/job/joining.h"
#include "orchestrator/output/printing.h"
#include "orchestrator/process/helper.h"
#include "orchestrator/process/injection.h"

namespace prof {
namespace {

using namespace std::chrono_literals;

/// While gates follow each other, `prof` spins on their messages. Signals and timers get a turn this often.
constexpr Duration kLongestSpin = 2ms;
/// The Recorder has no descriptor to wait on, so the end of a run polls it this often.
constexpr Duration kRecorderPoll = 2ms;

}  // namespace

Supervisor::Supervisor(const Options& options, Console& console)
    : options_(options),
      console_(console),
      settings_(options.settings),
      placement_(detect_placement()),
      launcher_(LauncherProcess::find()),
      path_(report_path(options)),
      lifecycle_({.has_report = path_.has_value(),
                  .check_exit_code = options.program.check_exit_code,
                  .launcher_ranks = placement_ && placement_->has_launcher() ? placement_->size : 0,
                  .single_node = placement_ && placement_->single_node(),
                  .is_standby = settings_.is_standby()}),
      exports_(options),
      targets_(options.program),
      agents_(console, settings_, placement_, launcher_ && launcher_->leaves_orphans() ? launcher_->pid() : 0,
              [this](const Hello& hello) { return targets_.admit(hello, program_ ? program_->pid() : 0); }),
      disassembler_(options.code, signals_.original_mask()) {
  if (placement_) start_debug_log(fmt::format("rank {} prof", placement_->rank));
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
  if (options_.settings.is_app_replay()) replay_.emplace(options_);
  if (!join()) return lifecycle_.exit_status().decide();
  console_.stop_waiting();
  Program::adopt_orphans();
  act();
  while (lifecycle_.phase() != RunPhase::kConcluding) supervise();
  return conclude();
}

bool Supervisor::join() {
  Joining joining = join_job(options_, path_, signals_, [this] { return recorder_->flush(); });
  if (joining.stop_signal != 0) lifecycle_.on_stop_signal(joining.stop_signal, false, Clock::now());
  if (!joining.start) {
    for (const Notice& notice : joining.notices) say(notice, Audience::kUser);
    return false;
  }
  head_link_ = std::move(joining.head_link);
  JobStart& start = *joining.start;
  if (lone_writer_) start.run = lone_writer_->mark(start.run);
  epoch_ns_ = start.epoch_ns;
  agents_.set_job_began(Clock::now() - std::chrono::nanoseconds(std::max<int64_t>(start.age_ns, 0)));
  // With no launcher above it, a `prof` does not know its program's rank.
  const bool is_numbered = placement_ || joining.peers == 1;
  const int rank = placement_ ? placement_->rank : 0;
  if (!placement_) start_debug_log(is_numbered ? "rank 0 prof" : fmt::format("peer {} prof", start.peer));
  const std::string name = is_numbered ? fmt::format("Rank {}", rank) : fmt::format("The prof with pid {}", getpid());
  lifecycle_.on_joined({start, joining.peers, joining.alone, joining.head_host, name + " on " + host_name()});
  recorder_.emplace(RunInfo{start.run, PROF_VERSION, "prof " + shell_line(options_.words),
                            fmt::format("{:%FT%TZ}", fmt::gmtime(std::time(nullptr))), options_.collection.sections});
  // A process whose number is only a guess measures as if --ranks had named it.
  if (!wanted_ranks_.everything())
    recorder_->keep_only([ranks = wanted_ranks_](int each) { return ranks.contains(each); });
  for (const Notice& notice : joining.notices) say(notice);
  if (!joining.is_listed) return true;
  if (settings_.captures_on_request && !start_capture_writer(options_.words, signals_.original_mask()))
    console_.warn("cudaProfilerStart will get no capture, as the prof that would write it could not be started.");
  console_.info(fmt::format("On standby as {0}. To look at the job: prof --status {0}, or prof --capture {0} --top 10",
                            settings_.standby));
  if (settings_.captures_on_request)
    console_.info(
        "The other options apply to each stretch from the program's cudaProfilerStart to its cudaProfilerStop.");
  return true;
}

std::string Supervisor::rank_suffix() const {
  return LoneWriter(placement_.value_or(Placement{.rank = job().peer})).suffix();
}

void Supervisor::supervise() {
  const RunPhase phase = lifecycle_.phase();
  const Instant start = Clock::now();
  for (Instant now = start; head_link_->is_busy_gating(now) && now < start + kLongestSpin; now = Clock::now()) {
    if (pass_on(Poll::kSpin) == 0) std::this_thread::yield();
  }
  while (const auto signal = signals_.next()) on_signal(*signal);
  const int messages = pass_on(Poll::kThorough);
  if (lifecycle_.phase() != RunPhase::kConcluding && !head_link_->loss().empty())
    lifecycle_.on_head_lost(head_link_->loss());
  if (settings_.is_standby()) watch_head();
  report_progress();
  // Until a whole round finds nothing to do, the descriptors cannot be trusted to wake us.
  if (messages > 0 || phase != lifecycle_.phase() || head_link_->is_busy_gating(Clock::now())) return;
  if (phase == RunPhase::kDisassembling) return;  // The Disassembler has waited already.
  const Instant deadline = std::min(agents_.next_deadline(), head_link_->next_deadline());
  std::array<pollfd, 4> sources{{{signals_.descriptor(), POLLIN, 0},
                                 {head_link_->descriptor(), POLLIN, 0},
                                 {head_link_->clients_descriptor(), POLLIN, 0},
                                 {agents_.descriptor(), POLLIN, 0}}};
  poll(sources.data(), sources.size(),
       milliseconds_until(phase == RunPhase::kSaving ? Clock::now() + kRecorderPoll : deadline));
}

void Supervisor::report_progress() {
  if (lifecycle_.phase() == RunPhase::kRunning) {
    const bool running = program_->reap();
    lifecycle_.on_program({.running = running,
                           .status = program_->exit() ? std::optional(program_->exit()->status) : std::nullopt,
                           .has_agents = !agents_.empty(),
                           .agents_paused = agents_.is_paused(),
                           .can_rerun = replay_.has_value(),
                           .overdue = replay_ && replay_->overdue(Clock::now())},
                          Clock::now());
  }
  act();
  if (lifecycle_.phase() < RunPhase::kSaving && Clock::now() >= counts_due_) submit_counts();
  if (auto code = lifecycle_.phase() == RunPhase::kDisassembling ? disassembler_.finish() : std::nullopt) {
    for (ReportRecord& record : *code) {
      if (const auto* notice = std::get_if<Notice>(&record)) say(*notice, Audience::kUser);
      submit(std::move(record));
    }
    submit_counts();
    if (lifecycle_.results().owes_filter_stats()) head_link_->upload(filter_stats_);
    lifecycle_.on_last_record(recorder_->added());
  }
  if (const auto notice = recorder_->take_notice()) say(*notice);
  head_link_->pause_uploads(recorder_->backlog() >= Recorder::Backlog::kLong);
  agents_.pause(recorder_->backlog() == Recorder::Backlog::kFull);
  lifecycle_.on_written(recorder_->written());
  act();
}

void Supervisor::on_signal(const Signals::Received& signal) {
  if (signal.number == SIGCHLD || signal.number == SIGPIPE || signal.number == SIGXFSZ) return;
  // A program in the background of a script ignores SIGINT. One that was sent to `prof` on purpose still has to end it.
  const bool ignored = signal.number == SIGINT && signals_.inherited_ignoring_interrupts();
  if (ignored && signal.from_terminal) return;
  if (!signal.from_terminal) program_->signal_first(ignored ? SIGTERM : signal.number);
  if (!signal.asks_to_stop()) return;
  disassembler_.hurry();
  lifecycle_.on_stop_signal(signal.number, signal.from_terminal, Clock::now());
  act();
}

void Supervisor::act() {
  while (const auto action = lifecycle_.take_action()) {
    match(
        *action, [&](const RunLifecycle::StartProgram& start) { start_program(start.again); },
        [](const RunLifecycle::SignalProgram& order) { Program::signal_all(order.signal); },
        [&](const RunLifecycle::OfferNextRun&) { offer_next_run(); },
        [&](const RunLifecycle::ExplainFailedRun& run) {
          if (auto text = replay_->describe_failure(run.how)) say({Notice::Level::kDegraded, std::move(*text)});
        },
        [&](const RunLifecycle::OpenReport& open) {
          if (path_) recorder_->write_to(open.with_rank_suffix ? path_->with_suffix(rank_suffix()) : *path_);
          lifecycle_.on_report_opened(recorder_->added());
        },
        [&](const RunLifecycle::StandAlone& order) { stand_alone(order.ack); },
        [&](const RunLifecycle::Say& order) { say(order.notice, order.audience); },
        [&](const PeerDone& done) { head_link_->upload(done); });
  }
}

void Supervisor::start_program(bool again) {
  if (again) {
    const std::string line = replay_->begin_run();
    if (job().peer == 0) console_.info(line);
  }
  program_.emplace(options_.command.program, variables_, signals_.original_mask(),
                   Program::Setup{.null_input = options_.program.null_stdin,
                                  .ends_with_us = launcher_ && launcher_->leaves_orphans()});
}

void Supervisor::offer_next_run() {
  for (Result& result : replay_->end_run()) submit_result(std::move(result));
  const std::string objection = replay_->objection();
  objection.empty() ? head_link_->upload(replay_->progress()) : lifecycle_.on_rerun_impossible(objection);
}

void Supervisor::stand_alone(const std::optional<JobDoneAck>& ack) {
  auto head = std::make_unique<HeadServer>(options_.settings, Rendezvous(), options_.shmem_peers,
                                           [this] { return recorder_->flush(); });
  head->stand_in_for(ack);
  epoch_ns_ += head_link_->clock().offset_ns(to_nanoseconds(Clock::now()));
  if (settings_.is_standby()) agents_.end_capture("its prof has lost the head");
  head_link_ = std::move(head);
  head_link_->send(introduce(options_, 1));
  for (FromAgent& event : agents_.recap()) head_link_->send(std::move(event));
}

void Supervisor::say(const Notice& notice, Audience audience) {
  lifecycle_.on_notice(notice.level);
  if (audience == Audience::kHead && !told_head_.insert(notice.text).second) return;
  console_.say(notice);
  if (audience >= Audience::kReport) recorder_->add(notice);
  if (audience == Audience::kHead) head_link_->send(notice);
}

}  // namespace prof
