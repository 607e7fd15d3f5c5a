#include "lifecycle/capture_lifecycle.h"

#include <array>

#include "base/log.h"
#include "base/text.h"

namespace prof {
namespace {

using namespace std::chrono_literals;

/// A command waits this long for the job to start CUDA, and then as long for a launch.
constexpr Duration kLongestWait = 60s;
/// While a cudaProfilerStart waits, the job stands still.
constexpr Duration kLongestProgramWait = 10s;
constexpr StartFinder::Rules kCommandRules{.longest_hold = 10s, .idle_after = 10s};
constexpr StartFinder::Rules kProgramRules{.longest_hold = 3s, .idle_after = 1s, .is_marked = true};
constexpr Duration kLongestSetUp = 8s;
/// An agent needs its GPU to go idle for a moment before it can end, and a trace waits for the last records.
constexpr Duration kLongestEnding = 20s;
constexpr Duration kReviewInterval = 100ms;
constexpr size_t kMostNoticeTexts = 4096;

}  // namespace

CaptureLifecycle::CaptureLifecycle(Head& head, std::set<AgentAddress>& unfinished, Settings settings, Instant now)
    : head_(head), unfinished_(unfinished), settings_(std::move(settings)) {
  enter(Phase::kWaiting, is_by_program() ? kLongestProgramWait : kLongestWait, now);
}

void CaptureLifecycle::enter(Phase phase, Duration limit, Instant now) {
  constexpr std::array kNames{"waiting", "seeking its start", "preparing", "running", "ending", "over"};
  PROF_DEBUG("capture: {}", kNames.at(static_cast<size_t>(phase)));
  phase_ = phase;
  deadline_ = now + limit;
  review_at_ = now;
}

void CaptureLifecycle::order_all(const StandbyOrder& order) {
  for (const AgentAddress agent : agents_) output_.orders.emplace_back(agent, order);
}

void CaptureLifecycle::review_soon(Instant now) {
  review_at_ = std::min(review_at_, agents_.size() <= kSmallJob ? now : now + kLargeJobDelay);
}

std::string CaptureLifecycle::name(const std::set<AgentAddress>& agents) const {
  std::set<int> ranks;
  for (const AgentAddress agent : agents) {
    if (const auto found = head_.agents().find(agent); found != head_.agents().end())
      ranks.insert(found->second.process.rank);
  }
  return ranks.empty() ? "a process that has ended" : rank_list({ranks.begin(), ranks.end()});
}

void CaptureLifecycle::tick(Instant now) {
  if (now < review_at_) return;
  review_at_ = now + kReviewInterval;
  if (phase_ == Phase::kWaiting) review_waiting(now);
  if (phase_ == Phase::kSeeking) review_seeking(now);
  if (phase_ == Phase::kPreparing && (unready_.empty() || now >= deadline_)) let_go(now);
  if (phase_ == Phase::kEnding) review_ending(now);
}

void CaptureLifecycle::review_waiting(Instant now) {
  const std::string absent = head_.describe_absent();
  const auto is_present = [](const auto& each) { return !each.second.exited; };
  const bool has_agents = std::ranges::any_of(head_.agents(), is_present);
  if (now < deadline_ && (!has_agents || !absent.empty() || !unfinished_.empty())) return;
  if (!has_agents) return end("No process of the job uses CUDA at present.", now);
  if (!unfinished_.empty()) {
    return end(
        fmt::format("The last capture has not ended on {}, whose GPU or process may be stuck.", name(unfinished_)),
        now);
  }
  if (!absent.empty()) tell({Notice::Level::kWarning, "The capture lacks " + absent + ", which has not started CUDA."});
  std::set<AgentAddress> ranks;
  for (const auto& [address, entry] : head_.agents()) {
    if (entry.exited) continue;
    agents_.insert(address);
    const bool holds = entry.is_rank || started_.contains(address);
    if (holds) ranks.insert(address);
    output_.orders.emplace_back(address, SeekStart{holds});
  }
  unfinished_ = agents_;
  StartFinder::Rules rules = is_by_program() ? kProgramRules : kCommandRules;
  rules.is_gated = settings_.lockstep;
  finder_.emplace(ranks, rules);
  enter(Phase::kSeeking, kLongestWait, now);
}

void CaptureLifecycle::on_report(AgentAddress from, StartReport report, Instant now) {
  if (phase_ != Phase::kSeeking) return;
  finder_.value().add(from, std::move(report), now);
  review_soon(now);
}

void CaptureLifecycle::review_seeking(Instant now) {
  StartFinder& finder = finder_.value();
  const auto outcome = finder.review(now);
  for (auto& [agent, order] : finder.take_orders()) output_.orders.emplace_back(agent, std::move(order));
  held_since_ = finder.first_hold().value_or(now);
  if (outcome) return begin(*outcome, now);
  if (finder.first_hold() || now < deadline_) return;
  end(fmt::format("The job has not come to a place at which to begin in {:g} s. It may be idle or hung, which prof "
                  "--status shows.",
                  to_seconds(kLongestWait)),
      now);
}

void CaptureLifecycle::begin(const StartFinder::Outcome& outcome, Instant now) {
  if (!outcome.missing.empty()) {
    tell({Notice::Level::kWarning,
          fmt::format("The ranks begin at different places, as {} did not reach the others' in time.{}",
                      name({outcome.missing.begin(), outcome.missing.end()}),
                      settings_.lockstep ? " So no launch is gated, and the durations of kernels that communicate "
                                           "include launch overhead and waiting."
                                         : "")});
    settings_.lockstep = false;
    settings_.lockstep_nvtx = {};
  }
  finder_.reset();
  head_.begin_capture(settings_, agents_, now);
  order_all(BeginCapture{settings_, outcome.is_staggered});
  unready_ = agents_;
  has_begun_ = true;
  for (const auto& [address, entry] : head_.agents()) {
    if (involves(address))
      output_.replies.emplace_back(ReportRecord(RankRecord{.process = entry.process, .source = entry.source}));
  }
  enter(Phase::kPreparing, kLongestSetUp, now);
}

void CaptureLifecycle::on_ready(AgentAddress from, Instant now) {
  if (phase_ == Phase::kPreparing && unready_.erase(from) > 0 && unready_.empty()) let_go(now);
}

void CaptureLifecycle::let_go(Instant now) {
  if (!unready_.empty())
    tell({Notice::Level::kWarning, "The capture begins while " + name(unready_) + " is still setting up."});
  order_all(LetGo{});
  const auto is_rank = [&](const auto& each) { return each.second.is_rank && involves(each.first); };
  const auto ranks = static_cast<int>(std::ranges::count_if(head_.agents(), is_rank));
  output_.replies.emplace_back(CaptureBegun{ranks, to_seconds(now - held_since_)});
  enter(Phase::kRunning, {}, now);
}

bool CaptureLifecycle::on_mark(AgentAddress from, const ProfilerMark& mark, Instant now) {
  if (phase_ >= Phase::kEnding || stopped_.contains(from) || (phase_ > Phase::kWaiting && !involves(from)))
    return false;
  if (!is_by_program()) {
    // The call is released by this, or else by the capture's start.
    if (mark.starts && phase_ == Phase::kWaiting) output_.orders.emplace_back(from, DeclineStart{});
    return true;
  }
  if (mark.starts) started_.insert(from);
  if (mark.starts || started_.erase(from) == 0) return true;
  stopped_.insert(from);
  if (started_.empty()) end("", now);
  return true;
}

void CaptureLifecycle::request_modules(AgentAddress from, const Result& result) {
  for (const FunctionCounts& counts : result.code) {
    if (!requested_modules_.insert(counts.function.module).second) continue;
    awaited_modules_[counts.function.module] = from;
    output_.orders.emplace_back(from, ModuleRequest{counts.function.module});
  }
}

void CaptureLifecycle::on_record(AgentAddress from, CaptureRecord record, Instant now) {
  if (const auto* ended = std::get_if<CaptureEnded>(&record)) return on_ended(from, ended->failure, now);
  if (const auto* part = std::get_if<CubinPart>(&record)) {
    const auto awaited = awaited_modules_.find(part->module);
    if (awaited == awaited_modules_.end() || awaited->second != from) return;
    if (part->bytes.empty()) awaited_modules_.erase(awaited);
    review_soon(now);
  } else if (!involves(from)) {
    return;
  }
  note_backlog(now);
  if (const auto* result = peek<Result>(record)) request_modules(from, *result);
  // A text that names no rank is said once, however many agents send it.
  if (const auto* notice = peek<Notice>(record)) {
    if (told_.size() >= kMostNoticeTexts || !told_.insert(notice->text).second) return;
  }
  output_.replies.emplace_back(std::move(record));
}

void CaptureLifecycle::on_ended(AgentAddress from, const std::string& failure, Instant now) {
  if (!head_.agents().contains(from)) std::erase_if(awaited_modules_, [&](auto& each) { return each.second == from; });
  review_soon(now);
  if (agents_.erase(from) == 0) return;
  unready_.erase(from);
  if (finder_) finder_->remove(from);
  head_.leave_capture(from, now);
  if (!failure.empty()) return end(failure, now);
  if (agents_.empty() && phase_ == Phase::kRunning)
    tell({Notice::Level::kInfo, "The job's processes have ended, and the capture with them."});
  const bool was_last_to_mark = started_.erase(from) > 0 && started_.empty();
  if (agents_.empty() || was_last_to_mark) end(has_begun_ ? "" : "The job's processes have ended.", now);
}

void CaptureLifecycle::on_lost(AgentAddress agent, Instant now) {
  on_ended(agent, involves(agent) ? "The head has lost the prof of one of the ranks." : "", now);
}

void CaptureLifecycle::note_backlog(Instant now) {
  if (phase_ == Phase::kEnding) deadline_ = now + kLongestEnding;
}

void CaptureLifecycle::end(const std::string& reason, Instant now) {
  if (phase_ == Phase::kOver) return;
  if (has_begun_ && !reason.empty() && told_.insert(reason).second)
    tell({Notice::Level::kDegraded, reason + " The capture ends with the results so far, and the job goes on."});
  if (phase_ == Phase::kEnding) return;
  if (!has_begun_) failure_ = reason.empty() ? "It was ended before it could begin." : reason;
  finder_.reset();
  head_.end_capture(now);
  order_all(EndCapture{});
  for (const AgentAddress agent : started_) {
    if (!involves(agent)) output_.orders.emplace_back(agent, DeclineStart{});
  }
  enter(Phase::kEnding, kLongestEnding, now);
}

void CaptureLifecycle::review_ending(Instant now) {
  if (has_begun_ && now < deadline_ && !(agents_.empty() && awaited_modules_.empty())) return;
  if (has_begun_ && !agents_.empty()) {
    tell({Notice::Level::kDegraded,
          fmt::format("The last results of {} are missing, as it has not ended the capture in {:g} s. Its GPU or its "
                      "process may be stuck, which prof --status shows.",
                      name(agents_), to_seconds(kLongestEnding))});
  }
  output_.replies.emplace_back(CaptureOver{failure_});
  enter(Phase::kOver, {}, now);
}

}  // namespace prof
