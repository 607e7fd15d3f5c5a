#include "lifecycle_world.h"

#include <fmt/format.h>

#include <csignal>
#include <deque>

#include "lifecycle/job_lifecycle.h"
#include "lifecycle/run_lifecycle.h"
#include "lifecycle_checker.h"
#include "protocol/codec.h"
#include "wire.h"

namespace prof::simulation {
namespace {

using namespace std::chrono_literals;

constexpr Duration kTimeStep = 20ms;
constexpr Duration kTimeLimit = 180s;
/// The launcher sends SIGTERM at the first failing status, and SIGKILL this much later.
constexpr Duration kLauncherGrace = 1s;

class SimulatedProf;

/// Holds what all `prof`s of a seed share.
struct Cluster {
  Dice dice;
  LifecyclePlan plan = plan_lifecycle(dice);
  LifecycleChecker checker{plan};
  EventCounts* counts = nullptr;
  std::ostream* trace = nullptr;
  Instant now;
  std::vector<SimulatedProf*> profs;
  std::optional<Instant> launcher_failed_at;
};

/// Stands for Recorder. It writes each record after a delay, and goes on in memory once the disk is full.
class SimulatedRecorder {
 public:
  SimulatedRecorder(Cluster& cluster, int prof, const ProfPlan& plan) : cluster_(cluster), prof_(prof), plan_(plan) {}

  /// Only a result has a number.
  void add(std::optional<uint64_t> result) { records_.push_back({cluster_.now + plan_.disk_latency, result}); }
  void open_report() {
    add(std::nullopt);
    report_exists_at_ = added();
  }
  uint64_t added() const { return records_.size(); }
  uint64_t written() const { return written_; }

  void write() {
    LifecycleChecker::Facts& facts = cluster_.checker.facts(prof_);
    while (written_ < added() && records_[written_].due <= cluster_.now) ++written_;
    for (; written_ >= report_exists_at_ && in_report_ < written_; ++in_report_) {
      facts.disk_is_full = plan_.disk_full_at && cluster_.now >= *plan_.disk_full_at;
      const auto result = records_[in_report_].result;
      if (result && facts.disk_is_full) cluster_.checker.on_held_in_memory(*result);
      if (result && !facts.disk_is_full) cluster_.checker.on_delivered(*result);
    }
  }

  void print_results() {
    for (const Record& record : records_) {
      if (record.result) cluster_.checker.on_delivered(*record.result);
    }
  }

 private:
  struct Record {
    Instant due;
    std::optional<uint64_t> result;
  };

  Cluster& cluster_;
  int prof_;
  const ProfPlan& plan_;
  std::vector<Record> records_;
  uint64_t written_ = 0;
  uint64_t in_report_ = 0;
  uint64_t report_exists_at_ = UINT64_MAX;
};

/// Stands for Supervisor, HeadServer and HeadConnection: it passes events to the machines, and carries out their
/// actions on a simulated program with one agent. Its index is its rank, and its link at the head.
class SimulatedProf {
 public:
  SimulatedProf(Cluster& cluster, int index)
      : cluster_(cluster),
        now_(cluster.now),
        index_(index),
        size_(static_cast<int>(cluster.plan.profs.size())),
        plan_(cluster.plan.profs.at(static_cast<size_t>(index))),
        facts_(cluster.checker.facts(index)),
        run_({true, true, cluster.plan.has_launcher ? size_ : 0, cluster.plan.single_node}),
        recorder_(cluster, index, plan_) {}

  void step() {
    if (facts_.ended) return;
    if (has_come(plan_.killed_at) || has_come(cluster_.launcher_failed_at, kLauncherGrace)) {
      note("deaths");
      return exit(-SIGKILL);
    }
    if (now_ < plan_.start) return;
    if (has_come(plan_.frozen_at) && !has_come(plan_.frozen_at, plan_.frozen_for)) {
      if (!std::exchange(was_frozen_, true)) note("freezes");
      return;
    }
    recorder_.write();
    if (run_.phase() == RunPhase::kConcluding) return conclude();
    if (!facts_.got_signal && (has_come(plan_.signalled_at) || cluster_.launcher_failed_at)) take_signal();
    if (!facts_.ended && !job_ && !is_connected_) find_head();
    if (run_.phase() == RunPhase::kRunning) run_program();
    if (!facts_.ended && job_) serve();
    if (!facts_.ended && !job_ && is_connected_) listen_to_head();
    if (!facts_.ended && facts_.joined) advance();
  }

 private:
  bool has_come(std::optional<Instant> when, Duration later = 0s) const { return when && now_ >= *when + later; }

  void log(const std::string& text) const {
    if (cluster_.trace != nullptr)
      *cluster_.trace << fmt::format("{:7.2f} prof {}: {}\n", to_seconds(now_ - Instant()), index_, text);
  }

  void note(const std::string& event) const {
    ++(*cluster_.counts)[event];
    log("counts among the " + event);
  }

  // ---- The link to the head ----

  SimulatedProf& head() const { return *cluster_.profs.front(); }
  Instant arrival_time() const { return now_ + cluster_.dice.up_to(plan_.network_delay); }

  static Settings settings() {
    Settings settings;
    settings.communicator_timeout_s = to_seconds(LifecyclePlan::kTimeout);
    return settings;
  }

  void say_hello(int peers) {
    send(PeerHello{.host = "node",
                   .rank = index_,
                   .peers = peers,
                   .settings = settings(),
                   .report = cluster_.plan.one_report ? "report" : "report" + std::to_string(index_),
                   .has_launcher = cluster_.plan.has_launcher});
  }

  void become_head(const std::string& failure) {
    hang_up();
    job_.emplace(JobLifecycle::Config{.settings = settings(), .run = "run", .rendezvous_failure = failure}, now_);
  }

  void find_head() {
    if (index_ == 0) {
      become_head("");
      is_listening_ = true;
      say_hello(size_);
    } else if (head().is_listening_ && !was_connected_) {
      is_connected_ = was_connected_ = true;
      say_hello(size_);
    } else if (now_ >= plan_.start + LifecyclePlan::kTimeout) {
      found_no_head_ = true;
      become_head("No head answered.");
      say_hello(1);
    }
  }

  void hang_up() {
    if (std::exchange(is_connected_, false)) to_head_.put(std::nullopt, arrival_time());
  }

  void send(ProfToHead message) {
    if (job_) return job_->on_message(JobLifecycle::kOwnLink, std::move(message), now_);
    to_head_.put(std::move(message), arrival_time());
  }

  void upload(const Upload& upload) {
    if (job_) return job_->on_own_upload(upload, now_);
    uploads_.add(encode<Upload>(upload));
    if (const auto offer = uploads_.offer()) send(*offer);
  }

  void listen_to_head() {
    if (heartbeat_.beat(now_)) send(ClockQuery{});
    while (is_listening_to_head() && from_head_.has_arrived(now_)) {
      auto message = from_head_.take();
      if (!message) return lose_head("its prof has ended");
      heard_at_ = heartbeat_.elapsed();
      if (std::holds_alternative<ChunkRequest>(*message)) send(uploads_.take());
      if (auto* update = std::get_if<JobUpdate>(&*message)) on_update(*update);
    }
    if (is_listening_to_head() && heartbeat_.elapsed() - heard_at_ > LifecyclePlan::kTimeout) lose_head("it is silent");
  }

  bool is_listening_to_head() const { return is_connected_ && run_.phase() != RunPhase::kConcluding; }

  void lose_head(const std::string& why) {
    if (!facts_.joined) return hang_up();
    note("lost heads");
    run_.on_head_lost(why);
    act();
  }

  void on_update(JobUpdate& update) {
    match(
        update,
        [&](const JobStart& start) {
          if (std::exchange(facts_.joined, true)) return;
          run_.on_joined({start, found_no_head_ ? 1 : size_, found_no_head_, "node", fmt::format("Rank {}", index_)});
        },
        [&](const JoinRejected&) {
          note("refusals");
          exit(run_.conclude(true, false));
        },
        [&](const Notice& notice) { print(notice); }, [&](const EndJob& end) { run_.on_head(end, now_); },
        [&](const AnyOf<Stored, NextRun, JobDoneAck> auto& news) { run_.on_head(news); }, [](const ToAgent&) {});
    act();
  }

  // ---- Being a head ----

  void serve() {
    for (SimulatedProf* peer : cluster_.profs) {
      while (is_listening_ && peer->to_head_.has_arrived(now_)) hear(*peer);
    }
    if (flush_at_ && recorder_.written() >= *flush_at_) {
      flush_at_.reset();
      job_->on_flushed(!facts_.disk_is_full, now_);
    }
    job_->tick(now_);
    job_->fetch_uploads(now_);
    for (bool more = true; more && !facts_.ended && run_.phase() != RunPhase::kConcluding;) {
      more = job_->read_upload(now_);
      pass_on_sends();
      auto incoming = job_->take_incoming();
      if (!incoming) continue;
      more = true;
      if (auto* update = std::get_if<JobUpdate>(&*incoming)) on_update(*update);
      if (const auto* notice = std::get_if<Notice>(std::get_if<ReportRecord>(&*incoming)))
        run_.on_notice(notice->level);
      if (const auto* result = peek<Result>(*incoming)) recorder_.add(result->sequence);
    }
    if (!facts_.ended && job_->take_flush_request()) flush_at_ = recorder_.added();
  }

  void hear(SimulatedProf& peer) {
    const auto link = static_cast<uint64_t>(peer.index_);
    if (auto message = peer.to_head_.take()) return job_->on_message(link, std::move(*message), now_);
    if (peer.died_at_work_ && !peer.was_dropped_ && job_->phase() == JobLifecycle::Phase::kRunning)
      facts_.saw_peer_die = true;
    job_->on_closed(link, now_);
  }

  void pass_on_sends() {
    for (JobLifecycle::Send& send : job_->take_sends()) {
      SimulatedProf& peer = *cluster_.profs.at(send.link);
      if (!send.message) peer.was_dropped_ = true;
      peer.from_head_.put(std::move(send.message), peer.arrival_time());
    }
  }

  void stop_serving() {
    if (!std::exchange(is_listening_, false)) return;
    for (SimulatedProf* peer : cluster_.profs) peer->from_head_.put(std::nullopt, peer->arrival_time());
  }

  void leave_job() {
    if (job_) job_->on_exit();
    if (job_) pass_on_sends();
    stop_serving();
    hang_up();
  }

  // ---- The program ----

  bool hangs() const { return plan_.hangs_in_run == facts_.runs; }
  uint64_t agent() const { return static_cast<uint64_t>(facts_.runs); }

  void introduce_agent() {
    send(FromAgent{agent(), Hello{.pid = 100 + index_, .host = "node", .rank = index_}});
    send(FromAgent{agent(), Launched{}});
  }

  void start_program() {
    if (++facts_.runs > 1) note("reruns");
    facts_.program_runs = has_agent_ = true;
    facts_.saw_program_end = false;
    facts_.program_status = 0;
    started_at_ = now_;
    results_made_ = 0;
    introduce_agent();
    if (plan_.agent_complains) tell_all({Notice::Level::kDegraded, "The counters were refused."});
  }

  void run_program() {
    if (!facts_.program_runs) return;
    for (; results_made_ < plan_.results_per_run; ++results_made_) {
      if (now_ < started_at_ + plan_.run_length * (results_made_ + 1) / plan_.results_per_run) break;
      record_result();
    }
    if (!hangs() && now_ >= started_at_ + plan_.run_length) end_program(plan_.program_status);
    if (hangs() && plan_.agent_goes_silent && now_ >= started_at_ + LifecyclePlan::kTimeout &&
        std::exchange(has_agent_, false)) {
      note("hangs");
      run_.on_agent_silent();
      send(ProcessGone{.process = agent(), .silent = true});
    }
  }

  void end_program(int status) {
    facts_.program_runs = false;
    facts_.program_status = status;
    if (!std::exchange(has_agent_, false)) return;
    if (status < 128) send(FromAgent{agent(), AgentExit{}});
    send(ProcessGone{.process = agent(), .expected = run_.is_ending_program()});
  }

  void signal_program(int signal) {
    if (facts_.program_runs && (signal == SIGKILL || !plan_.ignores_sigterm)) end_program(128 + signal);
  }

  void take_signal() {
    note("signals");
    facts_.got_signal = true;
    run_.on_stop_signal(SIGTERM, false, now_);
    if (!facts_.joined) return exit(run_.conclude(true, false));
    signal_program(SIGTERM);
    act();
  }

  void record_result() {
    note("results");
    Result result;
    result.sequence = cluster_.checker.add_result(index_);
    const bool overflows = has_come(plan_.uploads_overflow_at);
    if (run_.route(result, overflows ? UINT64_MAX : uploads_.size_bytes())) upload(result);
    recorder_.add(result.sequence);
    run_.announce("Result " + std::to_string(result.sequence), recorder_.added());
    act();
  }

  // ---- The run ----

  void advance() {
    if (run_.phase() == RunPhase::kRunning) {
      facts_.saw_program_end = !facts_.program_runs;
      const bool replays = cluster_.plan.runs > 1;
      run_.on_program({.running = facts_.program_runs,
                       .status = facts_.program_runs ? std::nullopt : std::optional(facts_.program_status),
                       .has_agents = has_agent_,
                       .can_rerun = replays,
                       .overdue = replays && facts_.runs > 1 && now_ > started_at_ + 3 * plan_.run_length + 20s},
                      now_);
      act();
    }
    if (run_.phase() == RunPhase::kDisassembling && !disassembled_at_) disassembled_at_ = now_ + plan_.disassembly;
    if (run_.phase() == RunPhase::kDisassembling && has_come(disassembled_at_)) run_.on_last_record(recorder_.added());
    run_.on_written(recorder_.written());
    act();
  }

  void act() {
    while (auto action = run_.take_action()) {
      match(
          *action, [&](const RunLifecycle::StartProgram&) { start_program(); },
          [&](const RunLifecycle::SignalProgram& order) {
            cluster_.checker.on_program_signalled(index_);
            signal_program(order.signal);
          },
          [&](const RunLifecycle::OfferNextRun&) {
            if (plan_.refuses_rerun) return run_.on_rerun_impossible("The runs differ.");
            upload(RunEnded{facts_.runs < cluster_.plan.runs, true});
          },
          [&](const RunLifecycle::ExplainFailedRun& run) {
            print({Notice::Level::kDegraded, "The run " + run.how});
          },
          [&](const RunLifecycle::OpenReport&) {
            if (run_.membership().start.merged) note("own reports");
            facts_.has_report = true;
            recorder_.open_report();
            run_.on_report_opened(recorder_.added());
          },
          [&](const RunLifecycle::StandAlone& order) {
            note("failovers");
            become_head("");
            job_->stand_in_for(order.ack);
            say_hello(1);
            if (has_agent_) introduce_agent();
          },
          [&](const RunLifecycle::Say& say) {
            say.audience == Audience::kHead ? tell_all(say.notice) : print(say.notice);
          },
          [&](const PeerDone& done) {
            log("is done");
            upload(done);
          });
    }
  }

  void print(const Notice& notice) {
    log(notice.text);
    run_.on_notice(notice.level);
    if (notice.level > Notice::Level::kWarning) facts_.printed_error = true;
    if (notice.text.starts_with("Result ")) cluster_.checker.on_announced(std::stoull(notice.text.substr(7)));
    if (notice.text.find("exits with 0 in place of") == std::string::npos) return;
    note("spared jobs");
    facts_.said_it_spares_others = true;
  }

  void tell_all(const Notice& notice) {
    print(notice);
    send(notice);
  }

  void conclude() {
    if (recorder_.written() < recorder_.added()) return;
    if (!finished_at_) {
      finished_at_ = now_;
      if (facts_.disk_is_full && run_.results().keeps_results()) {
        note("full disks");
        recorder_.print_results();
        print({Notice::Level::kError, "Cannot write the report. The results follow."});
      }
      run_.on_report_finished();
      act();
    }
    bool node_is_done = false;
    if (run_.exit_status().must_await_other_ranks()) {
      leave_job();
      // On several nodes, each has one rank.
      node_is_done = !cluster_.plan.single_node || std::ranges::all_of(cluster_.profs, [](const SimulatedProf* other) {
        return other->finished_at_ || other->facts_.ended;
      });
      if (!node_is_done && !has_come(finished_at_, LifecyclePlan::kTimeout)) return;
    }
    const int status = run_.conclude(true, node_is_done);
    act();
    exit(status);
  }

  void exit(int status) {
    log("exits with " + std::to_string(status));
    died_at_work_ = status == -SIGKILL && facts_.joined && run_.phase() < RunPhase::kAwaitingHead;
    if (status == -SIGKILL) job_.reset();
    leave_job();
    cluster_.checker.on_exit(index_, status);
    if (status != 0 && cluster_.plan.has_launcher && !cluster_.launcher_failed_at) cluster_.launcher_failed_at = now_;
  }

  Cluster& cluster_;
  const Instant& now_;
  int index_;
  int size_;
  const ProfPlan& plan_;
  LifecycleChecker::Facts& facts_;

  RunLifecycle run_;
  std::optional<JobLifecycle> job_;
  SimulatedRecorder recorder_;
  std::optional<uint64_t> flush_at_;

  Wire<ProfToHead> to_head_;
  Wire<HeadToProf> from_head_;
  UploadQueue uploads_;
  HeartbeatClock heartbeat_;
  Duration heard_at_{};
  bool is_listening_ = false;
  bool is_connected_ = false;
  bool was_connected_ = false;
  bool was_dropped_ = false;
  bool found_no_head_ = false;

  Instant started_at_;
  int results_made_ = 0;
  bool has_agent_ = false;
  bool was_frozen_ = false;
  bool died_at_work_ = false;
  std::optional<Instant> disassembled_at_;
  std::optional<Instant> finished_at_;
};

}  // namespace

void run_lifecycle_seed(uint64_t seed, EventCounts& counts, std::ostream* trace) {
  Cluster cluster{.dice = Dice(seed), .counts = &counts, .trace = trace};
  const int size = static_cast<int>(cluster.plan.profs.size());
  std::deque<SimulatedProf> profs;
  for (int index = 0; index < size; ++index) cluster.profs.push_back(&profs.emplace_back(cluster, index));
  for (int ended = 0; ended < size && cluster.now < Instant() + kTimeLimit; cluster.now += kTimeStep) {
    ended = 0;
    for (int index = 0; index < size; ++index) {
      profs[static_cast<size_t>(index)].step();
      ended += cluster.checker.facts(index).ended ? 1 : 0;
    }
  }
  cluster.checker.on_end();
}

}  // namespace prof::simulation
