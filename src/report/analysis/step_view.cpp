#include "report/analysis/step_view.h"

#include <map>
#include <tuple>
#include <unordered_map>

#include "base/text.h"
#include "model/traffic.h"
#include "report/analysis/sample_view.h"
#include "report/analysis/trace_view.h"

namespace prof {
namespace {

/// At 48 bytes each, and with what is worked out from them, this many events of one timeline take under 1 GiB.
constexpr size_t kMostTimelineEvents = 12000000;
/// The times of a damaged report are kept within these, so that their sums and differences cannot overflow.
constexpr int64_t kLatestNs = int64_t{1} << 62;
constexpr int64_t kLongestNs = int64_t{1} << 50;

struct Streams {
  TimelineOwner owner;
  std::vector<std::pair<int64_t, uint32_t>> tracks;  ///< Each has its id in the store, and the stream's number.
};

std::vector<Streams> streams_by_timeline(Store& store) {
  std::map<std::tuple<int, std::string, std::string, int, uint32_t>, Streams> by_owner;
  for (const auto& [id, part] : store.tracks()) {
    const Track& track = part.tracks.at(0);
    if (track.kind != Track::Kind::kStream) continue;
    const Process& process = part.process;
    Streams& streams = by_owner[{process.rank, part.run, process.host, process.pid, track.device.value_or(0)}];
    if (streams.owner.device_uuid.empty())
      streams.owner = {part.run, process, track.device.value_or(0), track.device_uuid, part.simulated};
    streams.tracks.emplace_back(id, track.number);
  }
  std::vector<Streams> all;
  all.reserve(by_owner.size());
  for (auto& [owner, streams] : by_owner) all.push_back(std::move(streams));
  return all;
}

std::optional<PeerLink> link_of(const NcclCall& call) {
  if (call.communicator == 0) return std::nullopt;
  const uint64_t number = call.number.value_or(PeerLink::kUnnumbered);
  if (!is_send_or_receive(call))
    return PeerLink{call.communicator, number, static_cast<uint32_t>(std::max(call.ranks.value_or(0), 0))};
  if (!call.peer || !call.comm_rank) return std::nullopt;
  const bool sends = call.operation == "ncclSend";
  const auto from = static_cast<uint32_t>(sends ? *call.comm_rank : *call.peer);
  const auto to = static_cast<uint32_t>(sends ? *call.peer : *call.comm_rank);
  return PeerLink{hash_pair(hash_pair(call.communicator, from), to), number, 2,
                  *call.peer < *call.comm_rank ? PeerLink::Peer::kLower : PeerLink::Peer::kHigher};
}

/// A kernel's calls on one channel all meet the same peers, so the first stands for the rest.
void add_links(std::span<const NcclCall> calls, GpuEvent& event, std::vector<PeerLink>& links) {
  event.first_link = static_cast<uint32_t>(links.size());
  for (const NcclCall& call : calls) {
    if (const auto link = link_of(call)) links.push_back(*link);
  }
  const auto first = links.begin() + event.first_link;
  std::ranges::sort(first, links.end(), {}, [](const PeerLink& link) { return std::pair(link.channel, link.number); });
  const auto same_channel = [](const PeerLink& a, const PeerLink& b) { return a.channel == b.channel; };
  links.erase(std::unique(first, links.end(), same_channel), links.end());
  event.link_count = static_cast<uint32_t>(links.size()) - event.first_link;
}

class TimelineReader {
 public:
  explicit TimelineReader(Store& store) : store_(store) {}

  bool has_cut_short() const { return has_cut_short_; }

  GpuTimeline read(const Streams& streams, int64_t from_ns) {
    GpuTimeline timeline{streams.owner, names_};
    std::vector<GpuEvent>& events = timeline.events;
    uint64_t count = 0;
    for (const auto& [track, stream] : streams.tracks) count += store_.count_events(track);
    events.reserve(std::min<uint64_t>(count, kMostTimelineEvents));
    int64_t until_ns = INT64_MAX;
    for (const auto& [track, stream] : streams.tracks) {
      store_.for_each_stored_event(track, [&, number = stream](const StoredEvent& traced) {
        GpuEvent event{.start_ns = std::clamp(traced.start_ns, int64_t{0}, kLatestNs), .stream = number};
        if (events.size() == kMostTimelineEvents) until_ns = drop_latest(events);
        if (event.start_ns < from_ns || event.start_ns >= until_ns) return;
        event.end_ns = event.start_ns + std::clamp(traced.duration_ns, int64_t{0}, kLongestNs);
        if (traced.queued_ns)
          event.launched_ns = event.start_ns - std::clamp(*traced.queued_ns, int64_t{0}, event.start_ns);
        event.name = index_of(traced.name);
        if (!traced.calls.empty()) add_links(traced.calls, event, timeline.links);
        events.push_back(event);
      });
    }
    const auto is_earlier = [](const GpuEvent& a, const GpuEvent& b) {
      return a.start_ns != b.start_ns ? a.start_ns < b.start_ns : a.end_ns < b.end_ns;
    };
    if (!std::is_sorted(events.begin(), events.end(), is_earlier)) std::sort(events.begin(), events.end(), is_earlier);
    return timeline;
  }

 private:
  uint32_t index_of(int64_t name) {
    const auto [known, is_new] = indices_.try_emplace(name, static_cast<uint32_t>(names_->size()));
    if (is_new) {
      const TraceEvent event = store_.event_named(name);
      names_->push_back(name_event(event.kind, event.name, event.detail));
      const auto [traits, is_unread] = traits_.try_emplace(event.name);
      if (is_unread) {
        const auto kernel = store_.kernel_name(event.symbol);
        traits->second = traits_of(kernel ? kernel->demangled : event.name);
      }
      names_->back().traits = traits->second;
    }
    return known->second;
  }

  /// Makes room by dropping the last eighth of the events, and returns the time from which none are kept.
  int64_t drop_latest(std::vector<GpuEvent>& events) {
    const auto first_dropped = events.end() - std::ssize(events) / 8;
    std::ranges::nth_element(events, first_dropped, {}, &GpuEvent::start_ns);
    const int64_t until_ns = first_dropped->start_ns;
    events.erase(first_dropped, events.end());
    has_cut_short_ = true;
    return until_ns;
  }

  Store& store_;
  std::shared_ptr<EventNames> names_ = std::make_shared<EventNames>();
  std::unordered_map<int64_t, uint32_t> indices_;
  std::unordered_map<std::string, KernelTraits> traits_;
  bool has_cut_short_ = false;
};

}  // namespace

JobSteps analyse_steps(Store& store, const TimelineVisitor& visit) {
  TimelineReader reader(store);
  SampleView samples(store);
  std::vector<RankSteps> ranks;
  // --top traces only a few steps, which a long start-up would otherwise outweigh.
  std::map<std::tuple<std::string, std::string, int>, int64_t> steady_from_ns;
  for (const TopRecord& top : store.top_records())
    steady_from_ns[{top.run, top.process.host, top.process.pid}] = top.steady_from_ns.value_or(0);
  const bool has_pauses = has_notice(store, kPausedTraceNotice);
  for (const Streams& streams : streams_by_timeline(store)) {
    const TimelineOwner& owner = streams.owner;
    GpuTimeline timeline = reader.read(streams, steady_from_ns[{owner.run, owner.process.host, owner.process.pid}]);
    StepPlan plan = find_steps(timeline);
    if (has_pauses) drop_paused_steps(plan);
    RankSteps& rank = ranks.emplace_back(break_down(timeline, plan));
    rank.counters = samples.fit(timeline, plan);
    if (rank.counters) rank.instructions_per_step = rank.counters->instructions_per_step;
    if (visit) visit(timeline, plan, ranks.back());
  }
  JobSteps job = join_ranks(std::move(ranks));
  job.is_cut_short = reader.has_cut_short();
  job.lacks_work = has_notice(store, kFilteredTraceNotice);
  job.has_trace = store.has_trace();
  return job;
}

}  // namespace prof
