#include "capture_world.h"

#include <fmt/format.h>

#include <deque>

#include "job.h"
#include "ledger.h"
#include "lifecycle/job_lifecycle.h"
#include "protocol/codec.h"
#include "wire.h"

namespace prof::simulation {
namespace {

using namespace std::chrono_literals;

constexpr Duration kCaptureTick = 10ms;
/// Commands come until then. Each has to be over, and the job back on standby, well before the end.
constexpr Duration kLastCommand = 6s;
constexpr Duration kCaptureTimeLimit = 150s;
/// The search for the start, the set-up and a gate each have a shorter deadline than this.
constexpr Duration kLongestStall = 20s;
constexpr uint64_t kResultsWanted = 3;

/// A call of a rank's step, with the other ranks that make it too.
struct NcclStep {
  CallCount series;
  std::vector<int> partners;
};

CallTally::Series series_of(const NcclStep& call) { return CallTally::series_of(call.series).value(); }

struct JobRank {
  enum class Phase { kIdle, kSeeking, kPreparing, kRunning };

  std::vector<NcclStep> step;
  size_t next = 0;
  std::map<CallTally::Series, CallCount> made;
  Instant busy_until;
  Instant frozen_from = Instant::max();
  Instant frozen_until;
  std::optional<Instant> held_since;

  Phase phase = Phase::kIdle;
  std::vector<CallCount> targets;
  bool is_held = false;
  bool is_gated = false;
  uint64_t tickets = 0;
  std::optional<uint64_t> ticket;
  bool is_released = false;
  uint64_t results = 0;

  Wire<AgentEvent> events;
  Wire<CaptureRecord> records;
  Wire<ToAgent> orders;
};

struct CaptureClient {
  Instant starts_at;
  Instant interrupts_at = Instant::max();
  Instant dies_at = Instant::max();
  bool freezes = false;  ///< It goes silent instead of dying.
  bool has_asked = false;
  bool has_gone = false;
  bool was_interrupted = false;
  bool was_degraded = false;
  std::optional<CaptureOver> over;
  uint64_t results = 0;
  UploadReceiver replies;
};

/// Holds a pipeline whose stages each have a data-parallel group, under one `prof`.
class CaptureWorld {
 public:
  CaptureWorld(uint64_t seed, EventCounts& counts, std::ostream* trace) : dice_(seed), counts_(counts), trace_(trace) {
    plan_ranks(1 + dice_.below(3), 1 + dice_.below(3));
    for (int left = 1 + dice_.below(5); left > 0; --left) {
      CaptureClient& client = clients_.emplace_back(CaptureClient{now_ + dice_.up_to(kLastCommand)});
      if (dice_.one_in(4)) client.interrupts_at = client.starts_at + dice_.up_to(600ms);
      if (dice_.one_in(4)) client.dies_at = client.starts_at + dice_.up_to(600ms);
      client.freezes = dice_.one_in(3);
    }
    const Settings settings{.standby = "job"};
    job_.emplace(JobLifecycle::Config{.settings = settings, .run = "run", .own_ranks = size()}, now_);
    job_->on_message(JobLifecycle::kOwnLink, PeerHello{.host = "node", .peers = 1, .settings = settings}, now_);
    for (int rank = 0; rank < size(); ++rank) introduce(rank);
  }

  void run() {
    for (; !is_settled(); now_ += kCaptureTick) {
      require(now_ < Instant() + kCaptureTimeLimit, "a capture never ends, or a rank never goes back on standby");
      for (int rank = 0; rank < size(); ++rank) step_rank(rank);
      for (size_t link = 0; link < clients_.size(); ++link) step_client(link);
      serve();
    }
  }

 private:
  int size() const { return static_cast<int>(ranks_.size()); }
  JobRank& at(int rank) { return ranks_.at(static_cast<size_t>(rank)); }
  Instant arrival_time() { return now_ + dice_.up_to(30ms); }

  void note(const std::string& event) {
    ++counts_[event];
    if (trace_ != nullptr) *trace_ << fmt::format("{:7.2f} {}\n", to_seconds(now_ - Instant()), event);
  }

  bool is_settled() const {
    return std::ranges::all_of(clients_, &CaptureClient::has_gone) &&
           std::ranges::all_of(ranks_, [](const JobRank& rank) { return rank.phase == JobRank::Phase::kIdle; });
  }

  // ---- The ranks ----

  void plan_ranks(int stages, int width) {
    constexpr uint64_t kWorld = 100;
    const int microbatches = 1 + dice_.below(3);
    ranks_.resize(static_cast<size_t>(stages) * static_cast<size_t>(width));
    for (int index = 0; index < size(); ++index) {
      const int stage = index / width;
      NcclStep collective{
          {.communicator = 1 + static_cast<uint64_t>(stage), .comm_rank = index % width, .ranks = width}};
      for (int other = stage * width; other < (stage + 1) * width; ++other) collective.partners.push_back(other);
      const auto message = [&](CallCount::Kind kind, int peer) {
        return NcclStep{{kWorld, index, kind, peer, 0, size()}, {peer}};
      };
      JobRank& rank = at(index);
      for (int microbatch = 0; microbatch < microbatches; ++microbatch) {
        if (stage > 0) rank.step.push_back(message(CallCount::Kind::kReceive, index - width));
        rank.step.push_back(collective);
        if (stage + 1 < stages) rank.step.push_back(message(CallCount::Kind::kSend, index + width));
      }
      rank.made[{kWorld}] = {.communicator = kWorld, .comm_rank = index, .ranks = size()};
      rank.made[series_of(collective)] = collective.series;
    }
    if (!dice_.one_in(5)) return;
    JobRank& frozen = at(dice_.below(size()));
    frozen.frozen_from = now_ + dice_.up_to(kLastCommand);
    frozen.frozen_until = frozen.frozen_from + dice_.up_to(40s);
    has_frozen_rank_ = true;
    note("frozen ranks");
  }

  void introduce(int index) {
    at(index).events.put(Hello{.pid = 100 + index, .host = "node", .rank = index}, now_);
    for (const auto& [series, count] : at(index).made)
      at(index).events.put(CommunicatorJoined{count.communicator, count.ranks.value(), count.comm_rank.value()}, now_);
  }

  void report(JobRank& rank) {
    StartReport news{rank.is_held ? StartReport::Hold::kNcclCall : StartReport::Hold::kNone};
    for (const auto& [series, count] : rank.made) news.position.calls.push_back(count);
    rank.events.put(StandbyEvent(std::move(news)), arrival_time());
  }

  void obey(JobRank& rank, StandbyOrder& order) {
    using enum JobRank::Phase;
    match(
        order,
        [&](const SeekStart&) {
          require(rank.phase == kIdle, "a rank is asked to begin a capture while it is in another");
          rank.phase = kSeeking;
          rank.targets.clear();
          report(rank);
        },
        [&](StartOrder& next) {
          note("catch-ups");
          rank.targets = std::move(next.targets);
          rank.is_held = false;
        },
        [&](const BeginCapture& begin) {
          if (!begin.settings.lockstep) note("ungated starts");
          require(begin.settings.lockstep || has_frozen_rank_, "healthy ranks have found no place at which to begin");
          rank.phase = kPreparing;
          rank.is_gated = begin.settings.lockstep;
          rank.results = 0;
          rank.events.put(StandbyEvent(CaptureReady{}), arrival_time());
        },
        [&](const LetGo&) {
          rank.phase = kRunning;
          rank.is_held = false;
        },
        [&](const EndCapture&) {
          if (std::exchange(rank.phase, kIdle) != kIdle)
            rank.records.put(CaptureEnded{}, now_ + 40ms + dice_.up_to(200ms));
          rank.is_held = false;
          rank.ticket.reset();
        },
        [](const AnyOf<PositionRequest, DeclineStart, ModuleRequest> auto&) {});
  }

  void take_release(JobRank& rank, const Release& release) {
    if (rank.ticket != release.ticket) return;
    rank.ticket.reset();
    rank.is_released = true;
    if (release.release_id != 0) {
      const CallTally::Series series = series_of(rank.step[rank.next]);
      const std::pair call{series, rank.made[series].calls};
      require(call_of_release_.try_emplace(release.release_id, call).first->second == call,
              "a gate has paired different calls");
    }
    if (!release.open || rank.results == kResultsWanted) return;
    rank.records.put(ReportRecord(Result()), arrival_time());
    if (++rank.results == kResultsWanted) rank.events.put(Finished{}, arrival_time());
  }

  /// Returns true if the rank's next call has to wait for the head.
  bool is_held_up(JobRank& rank, const NcclStep& call) {
    using enum JobRank::Phase;
    const auto is_reached = [&](const CallCount& target) {
      const auto own = rank.made.find(CallTally::series_of(target).value());
      return own != rank.made.end() && own->second.calls >= target.calls;
    };
    if (rank.phase == kSeeking && std::ranges::all_of(rank.targets, is_reached) && !std::exchange(rank.is_held, true))
      report(rank);
    if (rank.is_held || rank.phase == kPreparing) return true;
    if (rank.phase != kRunning || call.series.kind != CallCount::Kind::kCollective || rank.is_released) return false;
    if (rank.ticket) return true;
    const Group group{rank.is_gated ? Group::Kind::kCommunicator : Group::Kind::kAlone, call.series.communicator};
    rank.ticket = ++rank.tickets;
    rank.events.put(Arrival(GateArrival{.ticket = rank.tickets,
                                        .kernel = "all_reduce",
                                        .group = group,
                                        .firm = true,
                                        .intent = rank.results < kResultsWanted ? Intent::kOpen : Intent::kSyncOnly,
                                        .ready = true,
                                        .device = std::to_string(&rank - ranks_.data())}),
                    arrival_time());
    return true;
  }

  /// A host runs ahead of its GPU within a step, and waits for it in between.
  bool waits_for_gpu(JobRank& rank) {
    return rank.next == 0 && std::ranges::any_of(rank.step, [&](const NcclStep& call) {
             const auto calls = [&](const JobRank& each) {
               return each.made.contains(series_of(call)) ? each.made.at(series_of(call)).calls : 0;
             };
             return std::ranges::any_of(call.partners, [&](int other) { return calls(at(other)) < calls(rank); });
           });
  }

  void step_rank(int index) {
    JobRank& rank = at(index);
    if (now_ >= rank.frozen_from && now_ < rank.frozen_until) return rank.held_since.reset();
    while (rank.orders.has_arrived(now_)) {
      ToAgent to = rank.orders.take().value();
      require(peek<StopProfiling>(to) == nullptr, "a rank on standby is told to stop for good");
      if (auto* order = std::get_if<StandbyOrder>(&to.message)) obey(rank, *order);
      if (const auto* release = peek<Release>(to)) take_release(rank, *release);
    }
    if (now_ < rank.busy_until || waits_for_gpu(rank)) return;
    const NcclStep& call = rank.step[rank.next];
    if (is_held_up(rank, call)) {
      if (!rank.held_since) rank.held_since = now_;
      return require(now_ < rank.held_since.value() + kLongestStall, "a capture stalls the job");
    }
    rank.held_since.reset();
    rank.is_released = false;
    const uint64_t calls = rank.made[series_of(call)].calls;
    (rank.made[series_of(call)] = call.series).calls = calls + 1;
    rank.next = (rank.next + 1) % rank.step.size();
    rank.busy_until = now_ + dice_.up_to(dice_.one_in(20) ? 300ms : 20ms);
    if (rank.phase == JobRank::Phase::kSeeking) report(rank);
  }

  // ---- The commands ----

  void step_client(size_t link) {
    CaptureClient& client = clients_[link];
    if (client.has_gone || now_ < client.starts_at) return;
    StandbyService& service = *job_->standby();
    if (client.over || now_ >= client.dies_at) {
      if (!client.over) note(client.freezes ? "frozen commands" : "killed commands");
      if (client.over || !client.freezes) service.on_client_gone(link, now_);
      client.has_gone = true;
      return;
    }
    if (!std::exchange(client.has_asked, true)) {
      const Settings settings{.replay = ReplayMode::kSpread,
                              .lockstep = true,
                              .lockstep_timeout_s = 10,
                              .capture = CaptureOrigin::kCommand};
      service.on_client(link, CaptureRequest{settings, "command"}, now_);
    }
    if (now_ >= client.interrupts_at && !std::exchange(client.was_interrupted, true)) {
      note("interruptions");
      service.on_client(link, EndCapture{}, now_);
    }
    service.on_client(link, ChunkRequest{}, now_);
  }

  void take_reply(CaptureClient& client, const Reply& reply) {
    require(!client.over, "a command hears more after its capture is over");
    if (peek<Result>(reply) != nullptr) ++client.results;
    if (const auto* notice = peek<Notice>(reply)) client.was_degraded |= notice->level >= Notice::Level::kWarning;
    const auto* over = std::get_if<CaptureOver>(&reply);
    if (over == nullptr) return;
    client.over = *over;
    require(client.results <= kResultsWanted * ranks_.size(), "a command has got another's results");
    if (over->failure.starts_with("Another capture")) return note("refusals");
    if (client.was_interrupted || has_frozen_rank_) return;
    require(over->failure.empty() && !client.was_degraded, "a capture of a healthy job has suffered");
    require(client.results == kResultsWanted * ranks_.size(), "a capture has lost results");
    note("captures");
  }

  // ---- The head ----

  void serve() {
    for (int index = 0; index < size(); ++index) {
      const auto process = static_cast<uint64_t>(index) + 1;
      for (auto& events = at(index).events; events.has_arrived(now_);)
        job_->on_message(JobLifecycle::kOwnLink, FromAgent{process, events.take().value()}, now_);
      for (auto& records = at(index).records; records.has_arrived(now_);)
        job_->on_own_upload(FromCapture{process, records.take().value()}, now_);
    }
    job_->tick(now_);
    job_->take_sends();
    while (auto incoming = job_->take_incoming()) {
      require(peek<EndJob>(*incoming) == nullptr, "a capture has ended the job");
      if (const auto* to = peek<ToAgent>(*incoming))
        at(static_cast<int>(to->process) - 1).orders.put(*to, arrival_time());
    }
    for (const auto& [link, message] : job_->standby()->take_sends()) {
      CaptureClient& client = clients_.at(link);
      require(message || client.has_gone, "a live command is dropped");
      const auto* chunk = message && !client.has_gone ? std::get_if<UploadChunk>(&*message) : nullptr;
      if (chunk == nullptr) continue;
      client.replies.add(0, *chunk);
      while (const auto bytes = client.replies.take(0)) take_reply(client, decode<Reply>(*bytes).value());
    }
  }

  Dice dice_;
  EventCounts& counts_;
  std::ostream* trace_;
  Instant now_;
  std::vector<JobRank> ranks_;
  bool has_frozen_rank_ = false;
  std::deque<CaptureClient> clients_;
  std::optional<JobLifecycle> job_;
  std::map<int64_t, std::pair<CallTally::Series, uint64_t>> call_of_release_;
};

}  // namespace

void run_capture_seed(uint64_t seed, EventCounts& counts, std::ostream* trace) {
  CaptureWorld(seed, counts, trace).run();
}

}  // namespace prof::simulation
