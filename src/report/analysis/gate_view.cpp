#include "report/analysis/gate_view.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "metrics/statistics.h"
#include "report/analysis/lateness.h"

namespace prof {
namespace {

/// Far from the median both for its size and for how much the others differ.
std::vector<int> outliers_of(const std::vector<double>& values, const std::vector<int>& ranks, double middle) {
  std::vector<double> distances(values.size());
  std::transform(values.begin(), values.end(), distances.begin(),
                 [&](double value) { return std::abs(value - middle); });
  const double limit = std::max(0.25 * std::abs(middle), 5 * median(distances));
  std::vector<int> outliers;
  for (size_t i = 0; values.size() > 2 && i < values.size(); ++i) {
    if (distances[i] > limit) outliers.push_back(ranks[i]);
  }
  return outliers;
}

std::vector<GateView::Spread> spreads_of(const std::vector<Result>& results, const std::vector<RunInfo>& runs,
                                         const PageStyle& style) {
  std::vector<GateView::Spread> spreads;
  std::vector<std::pair<std::vector<double>, std::vector<int>>> columns;
  std::map<std::string, size_t> index_of;
  for (const Result& result : results) {
    std::set<std::string_view> seen;
    for (const Table& table : tables_of(result, runs, style)) {
      for (const auto& [label, metric] : table.rows) {
        const double* value = std::get_if<double>(&metric->value);
        const bool borrowed = metric->rank && metric->rank != result.process.rank;
        if (value == nullptr || !std::isfinite(*value) || borrowed || !seen.insert(metric->name).second) continue;
        const auto [entry, added] = index_of.try_emplace(metric->name, spreads.size());
        if (added) spreads.push_back({label, metric->unit});
        columns.resize(spreads.size());
        columns[entry->second].first.push_back(*value);
        columns[entry->second].second.push_back(result.process.rank);
      }
    }
  }
  for (size_t i = 0; i < spreads.size(); ++i) {
    const auto& [values, ranks] = columns[i];
    spreads[i].least = quantile(values, 0);
    spreads[i].median = median(values);
    spreads[i].greatest = quantile(values, 1);
    spreads[i].outliers = outliers_of(values, ranks, spreads[i].median);
  }
  return spreads;
}

}  // namespace

std::optional<double> duration_of(const Result& result) {
  const Metric* metric = result.find(kDurationMetric);
  if (const double* value = metric != nullptr ? std::get_if<double>(&metric->value) : nullptr) return *value;
  std::vector<double> durations;
  for (const PassRecord& sample : result.samples) {
    if (sample.duration_ns) durations.push_back(*sample.duration_ns);
  }
  return durations.empty() ? std::nullopt : std::optional(median(durations));
}

bool shares_gpu(const std::vector<Result>& results) {
  std::map<std::string_view, int> rank_on;
  return std::any_of(results.begin(), results.end(), [&](const Result& result) {
    return rank_on.try_emplace(result.device.uuid, result.process.rank).first->second != result.process.rank;
  });
}

std::string describe_traffic(const Traffic& traffic, std::optional<double> duration_ns) {
  std::string text = traffic.describe();
  if (traffic.communicator) text += fmt::format(", communicator {:016x}", *traffic.communicator);
  if (!(duration_ns > 0) || !traffic.bytes) return text;
  text +=
      fmt::format(": algorithm bandwidth {:.3g} GB/s", static_cast<double>(*traffic.bytes) / duration_ns.value_or(1));
  if (traffic.bus_bytes)
    text += fmt::format(", bus bandwidth {:.3g} GB/s", *traffic.bus_bytes / duration_ns.value_or(1));
  return text;
}

GateView view_gate(const std::vector<Result>& results, Store& store, const std::vector<RunInfo>& runs,
                   const PageStyle& style) {
  const Result& first = results.at(0);
  GateView view{.gate = first.gate,
                .kernel = first.launch.kernel.function,
                .traffic = traffic_of(first.launch.nccl_calls),
                .communicates = std::any_of(results.begin(), results.end(), communicates),
                .shares_gpu = shares_gpu(results),
                .metrics = spreads_of(results, runs, style)};
  std::map<int, GateView::Rank> ranks;
  for (const Result& result : results) {
    const auto duration = duration_of(result);
    ranks[result.process.rank] = {.rank = result.process.rank, .host = result.process.host, .duration = duration};
    if (duration) view.shortest = std::min(*duration, view.shortest.value_or(*duration));
  }
  Lateness lateness;
  if (first.gate) {
    store.for_each_meeting(first.run, *first.gate, [&](const std::vector<ArrivalRecord>& release_id) {
      lateness.add(release_id);
      std::set<std::string_view> devices;
      for (const ArrivalRecord& arrival_record : release_id)
        view.shares_gpu = !devices.insert(arrival_record.device_uuid).second || view.shares_gpu;
    });
  }
  if (!lateness.skews().empty()) view.skew = median(lateness.skews());
  for (const Lateness::Rank& arrival : lateness.ranks()) {
    GateView::Rank& rank = ranks.try_emplace(arrival.rank, GateView::Rank{arrival.rank, arrival.host}).first->second;
    rank.late = arrival.late;
    if (view.communicates) rank.waiting = arrival.before_last;
    view.launches = std::max(view.launches, arrival.launches);
  }
  for (auto& [number, rank] : ranks) {
    // The rank that is done soonest has waited least.
    if (rank.duration) rank.work = view.communicates ? view.shortest : rank.duration;
    if (rank.duration && view.communicates)
      rank.waiting = rank.waiting.value_or(0) + *rank.duration - rank.work.value_or(0);
    view.ranks.push_back(std::move(rank));
  }
  return view;
}

}  // namespace prof
