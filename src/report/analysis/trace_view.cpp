#include "report/analysis/trace_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "report/analysis/gate_view.h"

namespace prof {
namespace {

std::string title_of(const Track& track) {
  const auto named = [](const std::string& name) { return name.empty() ? "" : " (" + name + ")"; };
  if (track.kind == Track::Kind::kThread) return fmt::format("Thread {}{}", track.number, named(track.name));
  return fmt::format("Stream {}{}, context {}{}, device {}", track.number, named(track.name), track.context.value_or(0),
                     named(track.context_name), track.device.value_or(0));
}

}  // namespace

bool is_simulated(Store& store) {
  return store.has_simulated_results() ||
         std::ranges::any_of(store.tracks(), [](const auto& track) { return track.second.simulated; });
}

bool has_notice(Store& store, std::string_view text) {
  return std::ranges::any_of(store.notices(), [&](const auto& each) { return each.second.text == text; });
}

bool is_thinned_out(Store& store) { return has_notice(store, kThinnedOutNotice); }

TraceView::TraceView(Store& store) : store_(store) {
  for (const auto& [id, part] : store.tracks())
    rows_.push_back({part.process, title_of(part.tracks.at(0)), part.simulated, id});
  start_ns_ = rows_.empty() ? store.first_arrival_ns() : store.first_event_ns();
  if (rows_.empty()) read_gates();
}

void TraceView::read_gates() {
  std::map<std::tuple<std::string, uint64_t, int>, double> durations;
  store_.for_each([&](const Result& result) {
    if (const auto duration = duration_of(result); duration && result.gate)
      durations[{result.run, *result.gate, result.process.rank}] = std::clamp(*duration, 0.0, 1e18);
  });
  std::map<int, std::pair<Process, std::vector<TraceEvent>>> by_rank;
  store_.for_each_release([&](const std::vector<ArrivalRecord>& arrivals) {
    for (const ArrivalRecord& arrival : arrivals) {
      auto& [process, events] = by_rank[arrival.process.rank];
      process = arrival.process;
      const auto held_ns =
          static_cast<int64_t>(std::clamp(time_between(arrival.ready_ns, arrival.started_ns), 0.0, 1e18));
      events.push_back({TraceEvent::Kind::kPushPop, 0, "held by prof", arrival.kernel, arrival.ready_ns, held_ns});
      const auto duration = durations.find({arrival.run, arrival.gate.value_or(UINT64_MAX), arrival.process.rank});
      if (duration == durations.end()) continue;
      events.push_back({TraceEvent::Kind::kKernel, 0, arrival.kernel, "with the duration of its result",
                        arrival.started_ns, static_cast<int64_t>(duration->second)});
    }
  });
  for (auto& [rank, entry] : by_rank) {
    std::ranges::stable_sort(entry.second, {}, &TraceEvent::start_ns);
    rows_.push_back({entry.first, "Gated launches", store_.has_simulated_results(), {}, std::move(entry.second)});
  }
}

void TraceView::for_each_event(const Row& row, bool nested,
                               const std::function<void(const TraceEvent&, size_t)>& visit) {
  constexpr size_t kMostSubtracks = 256;
  std::vector<std::vector<double>> subtracks;  // Each has the end times of the events that are open on it.
  const auto place = [&](const TraceEvent& event) {
    const double start = time_between(start_ns_, event.start_ns);
    const double end = start + static_cast<double>(event.duration_ns);
    const bool may_nest = nested && event.kind == TraceEvent::Kind::kPushPop;
    size_t subtrack = 0;
    for (; subtrack < subtracks.size() && subtrack + 1 < kMostSubtracks; ++subtrack) {
      std::vector<double>& open = subtracks[subtrack];
      while (!open.empty() && open.back() <= start) open.pop_back();
      if (open.empty() || (may_nest && end <= open.back())) break;
    }
    subtracks.resize(std::max(subtracks.size(), subtrack + 1));
    subtracks[subtrack].push_back(end);
    visit(event, subtrack);
  };
  std::ranges::for_each(row.gated, place);
  if (row.track)
    store_.for_each_event(*row.track, [&](uint64_t /*sequence*/, const TraceEvent& event) { place(event); });
}

}  // namespace prof
