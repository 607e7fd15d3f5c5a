#include "report/analysis/gate_view.h"

#include <fmt/format.h>

#include <map>
#include <set>

#include "metrics/statistics.h"
#include "report/analysis/lateness.h"

namespace prof {
namespace {

/// An outlier is far from the median, both as a share of the median and compared with how much the other ranks differ.
std::vector<int> outliers_of(const MetricColumn& column, double middle) {
  std::vector<double> distances(column.values.size());
  std::ranges::transform(column.values, distances.begin(), [&](double value) { return std::abs(value - middle); });
  const double limit = std::max(0.25 * std::abs(middle), 5 * median(distances));
  std::vector<int> outliers;
  for (size_t i = 0; distances.size() > 2 && i < distances.size(); ++i) {
    if (distances[i] > limit) outliers.push_back(column.ranks[i]);
  }
  return outliers;
}

std::vector<GateView::MetricRange> metric_ranges(const std::vector<Result>& results, const std::vector<RunInfo>& runs,
                                                 const PageStyle& style) {
  MetricColumns columns;
  for (const Result& result : results) {
    std::set<std::string_view> seen;
    for (const Table& table : tables_of(result, runs, style)) {
      for (const auto& [label, metric] : table.rows) {
        if (!is_borrowed(*metric, result) && seen.insert(metric->name).second)
          columns.add(label, *metric, result.process.rank);
      }
    }
  }
  std::vector<GateView::MetricRange> ranges;
  for (const MetricColumn& column : columns.all()) {
    const double middle = median(column.values);
    ranges.push_back({column.label, column.unit, quantile(column.values, 0), middle, quantile(column.values, 1),
                      outliers_of(column, middle)});
  }
  return ranges;
}

}  // namespace

std::optional<double> duration_of(const Result& result) {
  if (const auto duration = result.number(kDurationMetric)) return duration;
  std::vector<double> durations;
  for (const PassRecord& sample : result.samples) {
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

std::string describe_traffic(const Traffic& traffic, std::optional<double> duration_ns) {
  std::string text = traffic.describe();
  if (traffic.communicator) text += fmt::format(", communicator {:016x}", *traffic.communicator);
  if (!(duration_ns > 0) || !traffic.bytes) return text;
  text += fmt::format(": algorithm bandwidth {:.3g} GB/s", static_cast<double>(*traffic.bytes) / *duration_ns);
  if (traffic.bus_bytes) text += fmt::format(", bus bandwidth {:.3g} GB/s", *traffic.bus_bytes / *duration_ns);
  return text;
}

GateView view_gate(const std::vector<Result>& results, Store& store, const std::vector<RunInfo>& runs,
                   const PageStyle& style) {
  const Result& first = results.at(0);
  GateView view{.gate = first.gate,
                .kernel = first.launch.kernel.function,
                .traffic = traffic_of(first.launch.nccl_calls),
                .communicates = std::ranges::any_of(results, communicates),
                .shares_gpu = shares_gpu(results),
                .metrics = metric_ranges(results, runs, style)};
  std::map<int, GateView::Rank> ranks;
  for (const Result& result : results) {
    const auto duration = duration_of(result);
    ranks[result.process.rank] = {.rank = result.process.rank, .host = result.process.host, .duration = duration};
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
    if (rank.duration && view.communicates)
      rank.waiting = rank.waiting.value_or(0) + *rank.duration - rank.work.value_or(0);
    view.ranks.push_back(std::move(rank));
  }
  return view;
}

}  // namespace prof
