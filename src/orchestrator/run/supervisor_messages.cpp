// How a Supervisor routes the messages of its agents and of the head.

#include <fmt/format.h>

#include "orchestrator/output/printing.h"
#include "orchestrator/plan/metric_plan.h"
#include "orchestrator/results/records.h"
#include "orchestrator/run/supervisor.h"

namespace prof {

int Supervisor::pass_on(Poll pace) {
  constexpr int kMessagesPerRound = 256;
  int messages = 0;
  for (; messages < kMessagesPerRound; ++messages) {
    auto incoming = agents_.receive(pace);
    if (!incoming) break;
    match(
        *incoming, [&](Agents::Said& said) { from_agent(said.process, said.message); },
        [&](const Agents::Left& left) {
          const ProcessGone& gone = left.gone;
          if (gone.silent) lifecycle_.on_agent_silent();
          // Scripts for ncu take this for the last line before the page, so it waits behind those of the results.
          if (!gone.silent)
            lifecycle_.announce("Disconnected from process " + std::to_string(left.pid), recorder_->added());
          head_link_->send(ProcessGone{gone.process, gone.silent, lifecycle_.is_ending_program()});
          if (settings_.is_standby()) pass_to_capture(gone.process, CaptureEnded{});
        });
  }
  for (; messages < 2 * kMessagesPerRound && lifecycle_.phase() != RunPhase::kConcluding; ++messages) {
    auto incoming = head_link_->receive(pace);
    if (!incoming) break;
    match(
        *incoming, [&](JobUpdate& update) { from_head(update); },
        [&](ReportRecord& uploaded) { record(std::move(uploaded)); },
        [&](const FilterStats& filter_stats) {
          filter_stats_.add(filter_stats);
          heard_peers_filter_stats_ = true;
        });
    if (!std::holds_alternative<JobUpdate>(*incoming)) return messages + 1;  // Our own agents may be at a gate.
  }
  return messages;
}

void Supervisor::convert_times(ReportRecord& record) const {
  const auto to_job_time = [&](int64_t& time_ns) { time_ns = head_link_->clock().to_remote(time_ns) + epoch_ns_; };
  match(
      record,
      [&](ArrivalRecord& arrival) {
        arrival.clock_error_ns = head_link_->clock().error_ns();
        for (int64_t* time_ns : {&arrival.called_ns, &arrival.ready_ns, &arrival.started_ns}) to_job_time(*time_ns);
      },
      [&](TracePart& part) {
        for (TraceEvent& event : part.events) to_job_time(event.start_ns);
        for (GpuSamples& gpu : part.samples) {
          for (SampleBlock& block : gpu.blocks) to_job_time(block.start_ns);
        }
      },
      [&](TopRecord& top) {
        if (top.steady_from_ns) to_job_time(*top.steady_from_ns);
      },
      [](const AnyOf<Result, Notice, Disassembly, SourceFile, NcclChoice, Coverage, RankRecord> auto&) {});
}

void Supervisor::from_agent(uint64_t process, AgentToProf& message) {
  if (settings_.is_standby()) return from_standby_agent(process, message);
  const auto submit_timed = [&](ReportRecord record) {
    convert_times(record);
    set_run(record, job().run);
    submit(std::move(record));
  };
  match(
      message, [&](AgentEvent& event) { pass_to_head(process, event); },
      [&](const Notice& notice) { say(notice, Audience::kHead); },
      [&](const PassFault& fault) { say(explain_fault(fault, options_.collection), Audience::kHead); },
      [&](Result& result) {
        if (replay_) replay_->note(result);
        submit_result(std::move(result));
      },
      [&](ArrivalRecord& arrival) {
        if (lifecycle_.stands_alone() && job().peer != 0) return;  // The real head's releases may have the same ids.
        submit_timed(std::move(arrival));
      },
      [&](TracePart& part) {
        own_ranks_.update(part.process);
        if (!own_ranks_.is_certain(part.process) || wanted_ranks_.contains(part.process.rank))
          submit_timed(std::move(part));
      },
      [&](NcclChoice& choice) { submit(std::move(choice)); }, [&](TopRecord& top) { submit_timed(std::move(top)); },
      [&](Coverage& coverage) { counts_.add(std::move(coverage)); },
      [&](const FilterStats& filter_stats) { filter_stats_.add(filter_stats); },
      [&](const ResumeQuery& query) {
        if (replay_) agents_.send(process, replay_->resume(process, query));
      },
      [&](const SavedCounters& counters) {
        if (replay_) replay_->note(counters);
      },
      [&](const CubinPart& part) { disassembler_.add(part); }, [](const CaptureEnded&) {});
}

void Supervisor::pass_to_head(uint64_t process, AgentEvent& event) {
  if (const auto* hello = std::get_if<Hello>(&event)) {
    check_rerun(*hello);
    own_ranks_.add(process, *hello);
    if (replay_) replay_->add_process(process, *hello);
  }
  if (const auto* exit = std::get_if<AgentExit>(&event); exit != nullptr && replay_) replay_->note(*exit);
  const auto* beat = std::get_if<Heartbeat>(&event);
  if (beat == nullptr || beat->busy || beat->measured || beat->communicating)
    head_link_->send(FromAgent{process, std::move(event)});
}

void Supervisor::check_rerun(const Hello& hello) {
  const std::string obstacle = replay_ && agents_.admitted() == 1 ? obstacle_to_rerun(hello.pid) : "";
  if (obstacle.empty()) return;
  replay_.reset();
  const std::string warning = fall_back_to_one_run(options_, obstacle, settings_);
  if (job().peer == 0) console_.warn(warning);
}

void Supervisor::from_head(JobUpdate& update) {
  match(
      update, [&](ToAgent& to) { pass_to_agent(to); }, [&](const Notice& notice) { say(notice); },
      [&](const EndJob& end) { lifecycle_.on_head(end, Clock::now()); },
      [&](const AnyOf<Stored, NextRun, JobDoneAck> auto& news) { lifecycle_.on_head(news); },
      [](const AnyOf<JobStart, JoinRejected> auto&) {});  // A head that stands in for another starts a second time.
  act();
}

void Supervisor::pass_to_agent(ToAgent& to) {
  match(
      to.message,
      [&](Release& release) {
        if (release.at_ns != 0) release.at_ns = head_link_->clock().to_local(release.at_ns);
        if (lifecycle_.stands_alone()) release.gate.reset();  // The real head may have given out the same number.
      },
      [&](const RankAssigned& assigned) {
        if (replay_) replay_->name_process(to.process, assigned.rank);
        if (auto record = own_ranks_.note(to.process, assigned)) {
          record->run = job().run;
          settings_.is_standby() ? pass_to_capture(to.process, std::move(*record)) : submit(std::move(*record));
        }
      },
      [](const AnyOf<YieldRequest, StopProfiling, CostsRequest, TopChoice, StandbyOrder> auto&) {});
  agents_.send(std::move(to));
}

void Supervisor::submit_result(Result result) {
  result.run = job().run;
  own_ranks_.update(result.process);
  disassembler_.add(result);
  derive_metrics(result, options_.collection);
  const bool has_other_ranks = lifecycle_.membership().peers > 1 || agents_.has_siblings() || result.process.rank > 0;
  const bool is_news = is_newly_finished(result);
  const std::string who = own_ranks_.is_certain(result.process) ? fmt::format("rank {}", result.process.rank)
                                                                : fmt::format("process {}", result.process.pid);
  std::string line = is_news ? progress_line(result, has_other_ranks ? who : "") : "";
  submit(std::move(result));
  if (is_news) lifecycle_.announce(std::move(line), recorder_->added());
}

void Supervisor::submit(ReportRecord own) {
  own_ranks_.update(own);
  if (lifecycle_.route(own, head_link_->unfetched_bytes())) head_link_->upload(own);
  record(std::move(own));  // If the head is lost, this may be the only copy.
}

void Supervisor::submit_counts() {
  using namespace std::chrono_literals;
  counts_due_ = Clock::now() + std::min<Duration>(lifecycle_.membership().peers * 100ms, 5s);
  for (Coverage& coverage : counts_.take()) {
    coverage.run = job().run;
    submit(std::move(coverage));
  }
}

void Supervisor::record(ReportRecord record) {
  if (const auto* notice = std::get_if<Notice>(&record)) lifecycle_.on_notice(notice->level);
  if (const auto* result = std::get_if<Result>(&record)) {
    any_result_ = true;
    any_gated_ = any_gated_ || result->gate;
    const auto line = lifecycle_.results().keeps_results() ? progress_.add(*result, Clock::now()) : std::nullopt;
    if (line) console_.info(*line);
  }
  recorder_->add(std::move(record));
}

}  // namespace prof
