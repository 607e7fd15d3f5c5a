#include "lifecycle/standby_service.h"

#include <algorithm>

#include "base/log.h"
#include "model/limits.h"
#include "protocol/codec.h"

namespace prof {
namespace {

using namespace std::chrono_literals;

/// An agent answers from a thread that makes no CUDA call, so only a process that is stopped takes this long.
constexpr Duration kStatusTimeout = 3s;
/// A head whose program has ended stays this long for its clients, as the launcher may kill them once it has left.
constexpr Duration kLongestClosing = 60s;
constexpr uint64_t kBacklogBytes = uint64_t{8} << 20;

/// A client cannot be trusted to have refused what could end the job or change its results.
bool is_safe(const Settings& settings) {
  const bool runs_nothing_again = settings.replay == ReplayMode::kSpread || settings.replay == ReplayMode::kRange;
  return settings.is_capture() && runs_nothing_again && !settings.flush_caches.value_or(false);
}

}  // namespace

void StandbyService::reply(uint64_t link, const Reply& message) {
  if (const auto client = clients_.find(link); client != clients_.end())
    client->second.replies.add(encode<Reply>(message));
}

void StandbyService::on_client(uint64_t link, ClientToHead&& message, Instant now) {
  if (!clients_.contains(link) && clients_.size() >= limits::kStandbyClients) return sends_.push_back({link});
  Client& client = clients_[link];
  client.heard_at = heartbeat_.elapsed();
  match(
      message, [&](CaptureRequest& request) { request_capture(link, std::move(request), now); },
      [&](const StatusRequest& request) { request_status(link, request, now); },
      [&](const EndCapture&) {
        if (capture_ && capture_->link == link) capture_->life.end("", now);
      },
      [&](const ChunkRequest&) { client.wants_chunk = true; }, [](const KeepAlive&) {});
}

void StandbyService::on_client_gone(uint64_t link, Instant now) {
  if (clients_.erase(link) == 0) return;
  sends_.push_back({link});
  if (capture_ && capture_->link == link) capture_->life.end("", now);
  if (writer_ != link) return;
  standing_request_.reset();
  config_.program_may_ask = false;
}

std::string StandbyService::describe_capture(Instant now) const {
  return capture_ ? fmt::format("{}, since {:.0f} s ago", capture_->client, to_seconds(now - capture_->began)) : "";
}

void StandbyService::request_capture(uint64_t link, CaptureRequest request, Instant now) {
  const bool stands = request.settings.capture == CaptureOrigin::kProgram;
  if (closes_at_ || !is_safe(request.settings) || (stands && writer_.value_or(link) != link)) {
    const CaptureOver refusal{closes_at_ ? "The job is ending." : "The job does not take such a capture."};
    return reply(link, stands ? Reply(JobEnded{}) : Reply(refusal));
  }
  if (stands) {
    writer_ = link;
    standing_request_ = std::move(request);
    return serve_program(now);
  }
  // The results of a capture whose command has gone are of no use, so the next need not be refused for its sake.
  if (capture_ && clients_.contains(capture_->link))
    return reply(link, CaptureOver{"Another capture is under way: " + describe_capture(now) + "."});
  collect_capture_output();
  capture_.emplace(Capture{{head_, unfinished_, std::move(request.settings), now}, link, request.client, now});
  for (const AgentAddress agent : std::exchange(asking_, {})) orders_.emplace_back(agent, DeclineStart{});
}

void StandbyService::on_mark(AgentAddress from, const ProfilerMark& mark, Instant now) {
  const bool is_taken = capture_ && capture_->life.on_mark(from, mark, now);
  if (mark.starts && !is_taken) asking_.insert(from);
  if (!mark.starts) asking_.erase(from);
  serve_program(now);
}

void StandbyService::serve_program(Instant now) {
  if (asking_.empty()) return;
  if (!config_.program_may_ask || closes_at_) {
    for (const AgentAddress agent : std::exchange(asking_, {})) orders_.emplace_back(agent, DeclineStart{});
  } else if (!capture_ && standing_request_ && writer_) {
    CaptureRequest request = *std::exchange(standing_request_, std::nullopt);
    Capture& capture = capture_.emplace(
        Capture{{head_, unfinished_, std::move(request.settings), now}, *writer_, request.client, now});
    for (const AgentAddress agent : std::exchange(asking_, {})) capture.life.on_mark(agent, {true}, now);
  }
}

void StandbyService::on_agent(AgentAddress from, const AgentEvent& event, Instant now) {
  const auto* news = std::get_if<StandbyEvent>(&event);
  if (news == nullptr || !head_.agents().contains(from)) return;
  match(
      *news,
      [&](const RankPosition& position) {
        if (unanswered_.erase(from) > 0) positions_[from] = position;
      },
      [&](const StartReport& report) {
        if (capture_) capture_->life.on_report(from, report, now);
      },
      [&](const CaptureReady&) {
        if (capture_) capture_->life.on_ready(from, now);
      },
      [&](const ProfilerMark& mark) { on_mark(from, mark, now); });
}

void StandbyService::on_process_gone(AgentAddress agent) {
  unanswered_.erase(agent);
  asking_.erase(agent);
  const auto found = head_.agents().find(agent);
  if (found != head_.agents().end() && found->second.is_rank)
    ended_ranks_[found->second.process.rank] = found->second.process;
}

std::optional<Notice> StandbyService::on_record(AgentAddress from, CaptureRecord record, Instant now) {
  if (const auto* notice = peek<Notice>(record); notice != nullptr && !unfinished_.contains(from)) return *notice;
  if (std::holds_alternative<CaptureEnded>(record)) unfinished_.erase(from);
  if (capture_) capture_->life.on_record(from, std::move(record), now);
  return std::nullopt;
}

void StandbyService::on_peer_closed(int peer, Instant now) {
  for (auto it = head_.agents().lower_bound({peer, 0}); it != head_.agents().end() && it->first.peer == peer; ++it)
    on_process_gone(it->first);
  for (auto it = unfinished_.lower_bound({peer, 0}); it != unfinished_.end() && it->peer == peer;) {
    if (capture_) capture_->life.on_lost(*it, now);
    it = unfinished_.erase(it);
  }
}

bool StandbyService::intercept(JobUpdate& decision, Instant now) {
  if (const auto* end = std::get_if<EndJob>(&decision)) {
    if (capture_) capture_->life.end(end->reason, now);
    return true;
  }
  auto* notice = std::get_if<Notice>(&decision);
  if (notice == nullptr || !capture_) return false;
  capture_->life.tell(std::move(*notice));
  return true;
}

void StandbyService::request_status(uint64_t link, const StatusRequest& request, Instant now) {
  if (!request.of_ranks) return send_status(link, false, now);
  clients_.at(link).status_due = now + kStatusTimeout;
  positions_.clear();
  for (const auto& [address, entry] : head_.agents()) {
    if (entry.exited) continue;
    unanswered_.insert(address);
    orders_.emplace_back(address, PositionRequest{});
  }
}

void StandbyService::send_status(uint64_t link, bool of_ranks, Instant now) {
  JobStatus status{config_.command, to_seconds(now - began_), 0, head_.describe_absent(), describe_capture(now)};
  std::map<int, Process> ended = of_ranks ? ended_ranks_ : std::map<int, Process>();
  for (const auto& [address, entry] : head_.agents()) {
    status.ranks += entry.is_rank && !entry.exited ? 1 : 0;
    if (!of_ranks) continue;
    if (entry.is_rank) ended.erase(entry.process.rank);  // The launcher has started the rank again.
    RankStatus rank{entry.process, entry.is_rank, entry.exited};
    if (positions_.contains(address)) rank.position = positions_.at(address);
    reply(link, std::move(rank));
  }
  for (const auto& [rank, process] : ended) reply(link, RankStatus{.process = process, .has_ended = true});
  reply(link, std::move(status));
}

bool StandbyService::close(Instant now) {
  if (!closes_at_) {
    closes_at_ = now + kLongestClosing;
    if (capture_) capture_->life.end("", now);
    if (writer_ && std::exchange(standing_request_, std::nullopt)) reply(*writer_, JobEnded{});
  }
  return clients_.empty() || now >= *closes_at_;
}

bool StandbyService::has_backlog() const {
  const auto client = capture_ ? clients_.find(capture_->link) : clients_.end();
  return client != clients_.end() && client->second.replies.size_bytes() > kBacklogBytes;
}

void StandbyService::tick(Instant now) {
  const bool beats = heartbeat_.beat(now);
  std::vector<uint64_t> silent;
  for (auto& [link, client] : clients_) {
    if (client.status_due && (unanswered_.empty() || now >= *client.status_due)) {
      client.status_due.reset();
      send_status(link, true, now);
    }
    if (beats) sends_.push_back({link, KeepAlive{}});
    // Between its captures the writer prints and exports, which may take long.
    const bool may_be_silent = writer_ == link && !(capture_ && capture_->link == link);
    if (may_be_silent) client.heard_at = heartbeat_.elapsed();
    if (heartbeat_.elapsed() - client.heard_at > kCaptureSilence) silent.push_back(link);
  }
  for (const uint64_t link : silent) on_client_gone(link, now);
  if (capture_) {
    if (has_backlog()) capture_->life.note_backlog(now);
    const auto client = clients_.find(capture_->link);
    if (client != clients_.end() && client->second.replies.size_bytes() > limits::kUnfetchedCaptureBytes)
      capture_->life.end("The results come faster than they can be written.", now);
    capture_->life.tick(now);
    collect_capture_output();
    if (capture_->life.phase() == CaptureLifecycle::Phase::kOver) capture_.reset();
  }
  serve_program(now);
}

Instant StandbyService::next_deadline() const {
  const auto has_status = [&](const auto& each) { return each.second.status_due && unanswered_.empty(); };
  if (std::ranges::any_of(clients_, has_status)) return Instant();
  return std::min(heartbeat_.next(), capture_ ? capture_->life.next_deadline() : Instant::max());
}

void StandbyService::collect_capture_output() {
  if (!capture_) return;
  CaptureLifecycle::Output output = capture_->life.take_output();
  std::ranges::move(output.orders, std::back_inserter(orders_));
  for (const Reply& message : output.replies) reply(capture_->link, message);
}

StandbyService::Orders StandbyService::take_orders() {
  collect_capture_output();
  return std::exchange(orders_, {});
}

std::vector<StandbyService::Send> StandbyService::take_sends() {
  collect_capture_output();
  for (auto& [link, client] : clients_) {
    if (client.replies.size_bytes() > 0 && std::exchange(client.wants_chunk, false))
      sends_.push_back({link, client.replies.take()});
  }
  return std::exchange(sends_, {});
}

}  // namespace prof
