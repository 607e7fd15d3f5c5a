#include "report/analysis/lateness.h"

#include <functional>
#include <numeric>
#include "metrics/statistics.h"

namespace prof {
namespace {

constexpr size_t kLeastOccasions = 4;
/// So many need not come at regular intervals.
constexpr size_t kManyOccasions = 12;
/// A host's scheduler delays a launch by a millisecond or two now and then.
constexpr double kOccasionalFactor = 4;

/// The indices of the values that are at least that large.
std::vector<size_t> reaching(const std::vector<double>& values, double least) {
  std::vector<size_t> indices;
  for (size_t i = 0; i < values.size(); ++i) {
    if (values[i] >= least) indices.push_back(i);
  }
  return indices;
}

/// True if most lie the same distance apart, as one launch of each step does, or as those of a slow stretch do.
bool is_regular(const std::vector<size_t>& indices) {
  std::map<size_t, size_t> gaps;
  size_t most = 0;
  for (size_t i = 1; i < indices.size(); ++i) most = std::max(most, ++gaps[indices[i] - indices[i - 1]]);
  return most >= kLeastOccasions - 1 && 2 * most >= indices.size();
}

/// From the first rank's, as a double cannot hold the whole of such a time.
std::vector<double> times_of(std::span<const ArrivalRecord> release_id, int64_t ArrivalRecord::*field) {
  std::vector<double> times;
  for (const ArrivalRecord& arrival_record : release_id)
    times.push_back(time_between(release_id.front().*field, arrival_record.*field));
  return times;
}

}  // namespace

void Lateness::add(std::span<const ArrivalRecord> release_id) {
  if (release_id.size() < 2) return;
  if (std::all_of(release_id.begin(), release_id.end(),
                  [](const ArrivalRecord& arrival_record) { return arrival_record.lined_up; })) {
    const auto starts = times_of(release_id, &ArrivalRecord::started_ns);
    skews_.push_back(quantile(starts, 1) - quantile(starts, 0));
  }
  const int64_t after = release_id.front().after;
  const auto differs = [&](const ArrivalRecord& arrival_record) { return arrival_record.after != after; };
  if (after == ArrivalRecord::kDisturbed || std::any_of(release_id.begin(), release_id.end(), differs)) return;
  const auto ready = times_of(release_id, &ArrivalRecord::ready_ns);
  const auto called = times_of(release_id, &ArrivalRecord::called_ns);
  const double usual = lower_median(ready);
  const double usual_call = lower_median(called);
  const double last = quantile(ready, 1);
  for (size_t i = 0; i < release_id.size(); ++i) {
    Series& series = (after == 0 ? first_ : later_)[release_id[i].process.rank];
    series.host = release_id[i].process.host;
    series.late.push_back(ready[i] - usual);
    series.called_late.push_back(called[i] - usual_call);
    series.before_last.push_back(last - ready[i]);
    series.clock_error.push_back(static_cast<double>(release_id[i].clock_error_ns));
  }
}

std::vector<Lateness::Rank> Lateness::ranks() const {
  std::vector<Rank> all;
  for (const auto& [rank, series] : later_.empty() ? first_ : later_) {
    all.push_back({rank, series.host, series.late.size(), median(series.late), median(series.before_last)});
  }
  return all;
}

std::optional<double> Lateness::occasional_lateness(int rank, double least_ns) const {
  // The delay that accounts for the middle of its waiting. The longest few may each have happened once.
  std::vector<double> delays = later_.at(rank).late;
  std::erase_if(delays, [&](double late) { return late < least_ns; });
  if (delays.size() < kLeastOccasions) return std::nullopt;
  std::ranges::sort(delays, std::greater());
  std::fill_n(delays.begin(), kLeastOccasions - 1, delays[kLeastOccasions - 1]);
  double left = std::accumulate(delays.begin(), delays.end(), 0.0) / 2;
  const double typical = *std::ranges::find_if(delays, [&](double late) { return (left -= late) <= 0; });

  const std::vector<size_t> occasions = reaching(later_.at(rank).late, typical / 2);
  size_t of_others = 0;
  for (const auto& [other, series] : later_) of_others += other != rank ? reaching(series.late, typical / 2).size() : 0;
  const bool stands_out = kLeastOccasions * of_others <= occasions.size() * (later_.size() - 1);
  return stands_out && (occasions.size() >= kManyOccasions || is_regular(occasions)) ? std::optional(typical)
                                                                                     : std::nullopt;
}

std::vector<Lateness::Habit> Lateness::habits(double least_ns, double least_host_ns) const {
  std::vector<Habit> all;
  for (const auto& [rank, series] : later_) {
    if (series.late.size() < kLeastLaunches) continue;
    const double least = std::max(least_host_ns, 4 * median(series.clock_error));
    const double usual = median(series.late);
    const bool mostly = usual >= least && quantile(series.late, 0.25) >= std::max(least, usual / 2);
    const auto typical =
        mostly ? usual : occasional_lateness(rank, std::max(least, kOccasionalFactor * kLeastLatenessNs));
    if (!typical) continue;
    std::vector<double> late;
    std::vector<double> called_late;
    for (const size_t i : reaching(series.late, *typical / 2)) {
      late.push_back(series.late[i]);
      called_late.push_back(series.called_late[i]);
    }
    const Habit habit{rank,
                      series.host,
                      late.size(),
                      series.late.size(),
                      median(late),
                      median(called_late),
                      median(late) * static_cast<double>(late.size())};
    if (habit.late >= least_ns || habit.called_late >= least_host_ns) all.push_back(habit);
  }
  return all;
}

}  // namespace prof
