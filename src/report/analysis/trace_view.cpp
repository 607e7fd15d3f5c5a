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

TraceView::TraceView(Store& store) : store_(store) {
  for (const auto& [id, part] : store.tracks()) {
    tracks_.push_back(id);
    rows_.push_back({part.process, title_of(part.tracks.at(0)), part.simulated});
  }
  if (tracks_.empty()) read_gates();
  start_ns_ = store.database()
                  .number(tracks_.empty() ? "SELECT min(ready_ns) FROM arrivals" : "SELECT min(start_ns) FROM events")
                  .value_or(0);
}

void TraceView::read_gates() {
  std::map<std::tuple<std::string, uint64_t, int>, double> durations;
  bool simulated = false;
  store_.for_each([&](const Result& result) {
    simulated = simulated || result.simulated;
    if (const auto duration = duration_of(result); duration && result.gate)
      durations[{result.run, *result.gate, result.process.rank}] = std::clamp(*duration, 0.0, 1e18);
  });
  std::map<int, std::pair<Process, std::vector<TraceEvent>>> by_rank;
  store_.for_each_meeting([&](const std::vector<ArrivalRecord>& release_id) {
    for (const ArrivalRecord& arrival_record : release_id) {
      auto& [process, events] = by_rank[arrival_record.process.rank];
      process = arrival_record.process;
      const auto held_ns =
          static_cast<int64_t>(std::clamp(time_between(arrival_record.ready_ns, arrival_record.started_ns), 0.0, 1e18));
      events.push_back(
          {TraceEvent::Kind::kPushPop, 0, "held by prof", arrival_record.kernel, arrival_record.ready_ns, held_ns});
      const auto duration =
          durations.find({arrival_record.run, arrival_record.gate.value_or(UINT64_MAX), arrival_record.process.rank});
      if (duration == durations.end()) continue;
      events.push_back({TraceEvent::Kind::kKernel, 0, arrival_record.kernel, "with the duration of its result",
                        arrival_record.started_ns, static_cast<int64_t>(duration->second)});
    }
  });
  for (auto& [rank, entry] : by_rank) {
    rows_.push_back({entry.first, "Gated launches", simulated});
    std::stable_sort(entry.second.begin(), entry.second.end(),
                     [](const TraceEvent& a, const TraceEvent& b) { return a.start_ns < b.start_ns; });
    gates_.push_back(std::move(entry.second));
  }
}

void TraceView::for_each_event(size_t row, bool nested, const std::function<void(const TraceEvent&, size_t)>& visit) {
  constexpr size_t kMostLanes = 256;
  std::vector<std::vector<double>> lanes;  // The ends of the events that are open on each.
  const auto place = [&](const TraceEvent& event) {
    const double start = time_between(start_ns_, event.start_ns);
    const double end = start + static_cast<double>(event.duration_ns);
    const bool may_nest = nested && event.kind == TraceEvent::Kind::kPushPop;
    size_t lane = 0;
    for (; lane < lanes.size() && lane + 1 < kMostLanes; ++lane) {
      std::vector<double>& open = lanes[lane];
      while (!open.empty() && open.back() <= start) open.pop_back();
      if (open.empty() || (may_nest && end <= open.back())) break;
    }
    lanes.resize(std::max(lanes.size(), lane + 1));
    lanes[lane].push_back(end);
    visit(event, lane);
  };
  if (tracks_.empty()) return void(std::for_each(gates_.at(row).begin(), gates_.at(row).end(), place));
  store_.for_each_event(tracks_.at(row), [&](uint64_t /*sequence*/, const TraceEvent& event) { place(event); });
}

std::vector<TraceView::Total> TraceView::totals() {
  std::map<std::pair<std::string, std::string>, Total> by_name;
  for (Query rows = store_.database().query(
           "SELECT event_names.kind, event_names.name, rank, count(*), total(duration_ns) FROM events JOIN event_names "
           "ON event_names.id = events.name JOIN tracks ON tracks.id = track WHERE tracks.kind = 'stream' GROUP BY 1, "
           "2, 3");
       rows.next();) {
    Total part;
    rows.read(part.kind, part.name, part.busiest_rank, part.calls, part.total_ns);
    part.least_rank_ns = part.greatest_rank_ns = part.total_ns;
    const auto [entry, added] = by_name.try_emplace({part.kind, part.name}, part);
    if (added) continue;
    Total& total = entry->second;
    total.calls += part.calls;
    total.total_ns += part.total_ns;
    total.least_rank_ns = std::min(total.least_rank_ns, part.total_ns);
    if (part.total_ns > total.greatest_rank_ns) total.busiest_rank = part.busiest_rank;
    total.greatest_rank_ns = std::max(total.greatest_rank_ns, part.total_ns);
  }
  std::vector<Total> all;
  all.reserve(by_name.size());
  for (auto& [key, total] : by_name) all.push_back(std::move(total));
  std::stable_sort(all.begin(), all.end(), [](const Total& a, const Total& b) { return a.total_ns > b.total_ns; });
  return all;
}

}  // namespace prof
