#include "report/lateness.h"

#include "metrics/statistics.h"

namespace prof {
namespace {

/// From the first rank's, as a double cannot hold the whole of such a time.
std::vector<double> times_of(std::span<const Passage> meeting, int64_t Passage::*field) {
  std::vector<double> times;
  for (const Passage& passage : meeting) times.push_back(time_between(meeting.front().*field, passage.*field));
  return times;
}

}  // namespace

void Lateness::add(std::span<const Passage> meeting) {
  if (meeting.size() < 2) return;
  if (std::all_of(meeting.begin(), meeting.end(), [](const Passage& passage) { return passage.lined_up; })) {
    const auto starts = times_of(meeting, &Passage::started_ns);
    skews_.push_back(quantile(starts, 1) - quantile(starts, 0));
  }
  const int64_t after = meeting.front().after;
  const auto differs = [&](const Passage& passage) { return passage.after != after; };
  if (after == Passage::kDisturbed || std::any_of(meeting.begin(), meeting.end(), differs)) return;
  const auto ready = times_of(meeting, &Passage::ready_ns);
  const auto called = times_of(meeting, &Passage::called_ns);
  const double usual = lower_median(ready);
  const double usual_call = lower_median(called);
  const double last = quantile(ready, 1);
  for (size_t i = 0; i < meeting.size(); ++i) {
    Series& series = (after == 0 ? first_ : later_)[meeting[i].process.rank];
    series.host = meeting[i].process.host;
    series.late.push_back(ready[i] - usual);
    series.called_late.push_back(called[i] - usual_call);
    series.before_last.push_back(last - ready[i]);
    series.clock_error.push_back(static_cast<double>(meeting[i].clock_error_ns));
  }
}

std::vector<Lateness::Rank> Lateness::ranks() const {
  std::vector<Rank> all;
  for (const auto& [rank, series] : later_.empty() ? first_ : later_) {
    const auto times_last = std::count(series.before_last.begin(), series.before_last.end(), 0);
    all.push_back({rank, series.host, series.late.size(), static_cast<size_t>(times_last), median(series.late),
                   quantile(series.late, 0.25), median(series.called_late), median(series.before_last),
                   median(series.clock_error)});
  }
  return all;
}

}  // namespace prof
