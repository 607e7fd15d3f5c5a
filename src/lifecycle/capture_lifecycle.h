#pragma once

#include <map>
#include <set>

#include "lockstep/job/head.h"
#include "lockstep/standby/start_finder.h"

namespace prof {

/// The life of one capture as the head sees it, as a state machine with no clock, thread or socket. protocol/standby.h
/// shows its messages. While it runs, the Head does the gates as in any other job.
///
///   kWaiting -> kSeeking -> kPreparing -> kRunning -> kEnding -> kOver
///
/// Any phase may lead straight to kEnding.
class CaptureLifecycle {
 public:
  enum class Phase { kWaiting, kSeeking, kPreparing, kRunning, kEnding, kOver };
  struct Output {
    std::vector<std::pair<AgentAddress, StandbyOrder>> orders;
    std::vector<Reply> replies;
  };

  /// `unfinished` has the agents that owe a CaptureEnded, for this capture or an earlier one.
  CaptureLifecycle(Head& head, std::set<AgentAddress>& unfinished, Settings settings, Instant now);

  void on_report(AgentAddress from, StartReport report, Instant now);
  void on_ready(AgentAddress from, Instant now);
  /// Returns false if the mark is no part of this capture. A start then has to wait for the next one.
  bool on_mark(AgentAddress from, const ProfilerMark& mark, Instant now);
  void on_record(AgentAddress from, CaptureRecord record, Instant now);
  /// The agent will send nothing more, as its `prof` has gone.
  void on_lost(AgentAddress agent, Instant now);
  void tell(Notice notice) { output_.replies.emplace_back(CaptureRecord(ReportRecord(std::move(notice)))); }
  /// With a reason, the capture counts as cut short.
  void end(const std::string& reason, Instant now);
  /// Results are waiting for the client, so the agents' last ones cannot be expected yet.
  void note_backlog(Instant now);

  void tick(Instant now);
  Instant next_deadline() const { return review_at_; }
  Output take_output() { return std::exchange(output_, {}); }
  Phase phase() const { return phase_; }
  bool involves(AgentAddress agent) const { return agents_.contains(agent); }

 private:
  void enter(Phase phase, Duration limit, Instant now);
  void order_all(const StandbyOrder& order);
  void review_soon(Instant now);
  void review_waiting(Instant now);
  void review_seeking(Instant now);
  void begin(const StartFinder::Outcome& outcome, Instant now);
  void let_go(Instant now);
  void review_ending(Instant now);
  void on_ended(AgentAddress from, const std::string& failure, Instant now);
  /// Asks for the modules of a result that no agent has been asked for.
  void request_modules(AgentAddress from, const Result& result);
  /// Returns a text such as "ranks 0-3".
  std::string name(const std::set<AgentAddress>& agents) const;
  bool is_by_program() const { return settings_.capture == CaptureOrigin::kProgram; }

  Head& head_;
  std::set<AgentAddress>& unfinished_;
  Settings settings_;
  Phase phase_ = Phase::kWaiting;
  Instant deadline_;
  Instant review_at_;
  Instant held_since_;
  bool has_begun_ = false;
  std::string failure_;  ///< Says why the capture could not begin.

  std::set<AgentAddress> agents_;  ///< These take part, and have not ended yet.
  std::optional<StartFinder> finder_;
  std::set<AgentAddress> unready_;
  std::set<AgentAddress> started_;  ///< These are between their cudaProfilerStart and their cudaProfilerStop.
  std::set<AgentAddress> stopped_;
  std::set<uint32_t> requested_modules_;
  std::map<uint32_t, AgentAddress> awaited_modules_;
  std::set<std::string> told_;
  Output output_;
};

}  // namespace prof
