#include "report/analysis/gate_view.h"

#include <map>
#include <set>

#include "metrics/rules.h"
#include "metrics/statistics.h"
#include "report/analysis/lateness.h"

namespace prof {

std::optional<double> duration_of(const Result& result) {
  if (const auto duration = result.number(kDurationMetric)) return duration;
  std::vector<double> durations;
  for (const PassRecord& sample : result.pass_records) {
    if (sample.duration_ns) durations.push_back(*sample.duration_ns);
  }
  return durations.empty() ? std::nullopt : std::optional(median(durations));
}

bool shares_gpu(const std::vector<Result>& results) {
  std::map<std::string_view, int> rank_on;
  return std::ranges::any_of(results, [&](const Result& result) {
    return rank_on.try_emplace(result.device.uuid, result.process.rank).first->second != result.process.rank;
  });
}

GateView view_gate(const std::vector<Result>& results, Store& store) {
  const Result& first = results.at(0);
  GateView view{.gate = first.gate,
                .kernel = first.launch.kernel.function,
                .traffic = traffic_of(first.launch.nccl_calls),
                .communicates = std::ranges::any_of(results, communicates),
                .shares_gpu = shares_gpu(results)};
  std::map<int, GateView::Rank> ranks;
  for (const Result& result : results) {
    const auto duration = duration_of(result);
    ranks[result.process.rank] = {.rank = result.process.rank,
                                  .host = result.process.host,
                                  .duration = duration,
                                  .bytes = traffic_of(result.launch.nccl_calls).value_or(Traffic{}).bytes};
    if (duration) view.shortest = std::min(*duration, view.shortest.value_or(*duration));
  }
  Lateness lateness;
  if (first.gate) {
    store.for_each_release(first.run, *first.gate, [&](const std::vector<ArrivalRecord>& arrivals) {
      lateness.add(arrivals);
      std::set<std::string_view> devices;
      for (const ArrivalRecord& arrival : arrivals) view.shares_gpu |= !devices.insert(arrival.device_uuid).second;
    });
  }
  view.is_start_up = lateness.only_first_gates();
  if (!lateness.skews().empty()) view.skew = median(lateness.skews());
  for (const Lateness::Rank& arrival : lateness.ranks()) {
    GateView::Rank& rank = ranks.try_emplace(arrival.rank, GateView::Rank{arrival.rank, arrival.host}).first->second;
    rank.late = arrival.late;
    if (view.communicates) rank.waiting = arrival.before_last;
    view.launches = std::max(view.launches, arrival.launches);
  }
  for (auto& [number, rank] : ranks) {
    // In a kernel that communicates, the shortest duration on any rank is taken as the work, and the rest as waiting.
    if (rank.duration) rank.work = view.communicates ? view.shortest : rank.duration;
    if (rank.duration && rank.waiting) *rank.waiting += *rank.duration - rank.work.value_or(0);
    view.ranks.push_back(std::move(rank));
  }
  return view;
}

}  // namespace prof
