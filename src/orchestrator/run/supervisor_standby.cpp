// What a Supervisor does differently on standby: it keeps no results, and lets nothing hold up the job.

#include "model/limits.h"
#include "orchestrator/run/supervisor.h"

namespace prof {

void Supervisor::from_standby_agent(uint64_t process, AgentToProf& message) {
  match(
      message, [&](AgentEvent& event) { pass_to_head(process, event); },
      [&](AnyOf<Notice, Result, ArrivalRecord, TracePart, NcclChoice, Coverage, TopRecord> auto& found) {
        ReportRecord record(std::move(found));
        convert_times(record);
        own_ranks_.update(record);
        pass_to_capture(process, std::move(record));
      },
      [&](AnyOf<FilterStats, CubinPart, PassFault, CaptureEnded> auto& news) {
        pass_to_capture(process, std::move(news));
      },
      [](const AnyOf<ResumeQuery, SavedCounters> auto&) {});  // A capture never runs the program again.
}

void Supervisor::pass_to_capture(uint64_t process, CaptureRecord record) {
  auto* ended = std::get_if<CaptureEnded>(&record);
  if (ended != nullptr && overflowed_.erase(process) > 0)
    ended->failure = lifecycle_.membership().name + " has dropped results, as they came faster than they were fetched.";
  if (ended != nullptr ||
      (head_link_->unfetched_bytes() <= limits::kUnfetchedCaptureBytes && !overflowed_.contains(process)))
    return head_link_->upload(FromCapture{process, std::move(record)});
  if (overflowed_.insert(process).second) agents_.send(ToAgent{process, StandbyOrder(EndCapture{})});
}

void Supervisor::watch_head() {
  if (head_link_->silence() <= kCaptureSilence || Clock::now() < next_release_) return;
  next_release_ = Clock::now() + kHeartbeatInterval;  // A cudaProfilerStart may come at any time.
  agents_.end_capture("its prof has not heard from the head for " + std::to_string(kCaptureSilence.count()) + " s");
}

}  // namespace prof
