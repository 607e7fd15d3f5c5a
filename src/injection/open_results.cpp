#include "injection/open_results.h"

#include <algorithm>
#include <utility>

namespace prof {
namespace {

void explain_gaps(Result& result, const std::string& reason) {
  for (Metric& metric : result.metrics) {
    if (!metric.measured() && (metric.reason.empty() || !is_probe_metric(metric.name))) metric.reason = reason;
  }
}

}  // namespace

void OpenResults::publish(Result& result) {
  ++result.revision;
  head_.send(result);
}

void OpenResults::open(WorkKey work, Result result) {
  publish(result);
  if (result.status == Status::kPartial) open_.emplace(work, Entry{std::move(result)});
}

void OpenResults::fall_back_to_spread(WorkKey work, const std::string& reason) {
  Result& result = open_.at(work).result;
  result.replay_mode = name_of(ReplayMode::kSpread);
  result.replay_reason = reason;
  publish(result);
}

void OpenResults::advance(WorkKey work, uint32_t counter_passes, RangeMode mode, const Sample& sample,
                          std::vector<Metric> values) {
  Result& result = edit(work);
  result.passes_done += counter_passes - std::exchange(result.progress.counter_passes, counter_passes);
  result.range_mode = mode;
  result.samples.push_back(sample);
  auto next = result.metrics.begin();
  for (Metric& value : values) {
    next = std::find_if(next, result.metrics.end(), [&](const Metric& metric) { return metric.name == value.name; });
    if (next != result.metrics.end()) *next = std::move(value);
  }
  // Until the pass that times the kernel has come, its launch's own duration is the same figure.
  Metric* duration = result.find(kDurationMetric);
  if (duration != nullptr && !duration->measured() && duration->reason.empty() && sample.duration_ns)
    duration->value = *sample.duration_ns;
  passed(work);
}

void OpenResults::passed(WorkKey work) {
  Entry& entry = open_.at(work);
  Result& result = entry.result;
  result.note.clear();
  entry.misses = 0;
  if (result.passes_done < result.passes_total) return publish(result);

  result.status = Status::kComplete;
  result.samples.erase(result.samples.begin() + static_cast<ptrdiff_t>(entry.stale_from),
                       result.samples.begin() + static_cast<ptrdiff_t>(entry.stale_to));
  const std::string& failure = result.progress.failed_pass;
  for (Metric& metric : result.metrics) {
    if (!metric.measured() && metric.reason.empty()) metric.reason = failure.empty() ? "CUPTI gave no value" : failure;
  }
  publish(result);
  open_.erase(work);
}

void OpenResults::restart(WorkKey work) {
  Entry& entry = open_.at(work);
  Result& result = entry.result;
  const uint32_t lost = std::exchange(result.progress.counter_passes, 0);
  result.passes_done -= lost;
  entry.stale_to = result.samples.size();
  entry.stale_from = std::min<size_t>(result.passes_done, entry.stale_to);
  if (lost > 0) publish(result);
}

int OpenResults::miss(WorkKey work, const std::string& reason) {
  Entry& entry = open_.at(work);
  if (std::exchange(entry.result.note, reason) != reason) publish(entry.result);
  return ++entry.misses;
}

void OpenResults::fail(WorkKey work, const std::string& reason) {
  Result result = std::move(open_.extract(work).mapped().result);
  result.status = Status::kFailed;
  result.note = reason;
  explain_gaps(result, reason);
  publish(result);
}

void OpenResults::time_only(WorkKey work, uint64_t launch, CUstream stream, const std::string& reason) {
  Result result = std::move(open_.extract(work).mapped().result);
  result.note = reason;
  explain_gaps(result, reason);
  timed_.push_back({std::move(result), launch, EventTimer(stream)});
}

void OpenResults::timed_launch_returned() { timed_.back().timer.launched(); }

void OpenResults::collect_timings() {
  std::erase_if(timed_, [&](Timed& timed) {
    if (!timed.timer.finished()) return false;
    Result& result = timed.result;
    const auto duration_ns = timed.timer.elapsed_ns();
    // A result that got some passes before the counters went stays partial.
    if (result.samples.empty()) result.status = duration_ns ? Status::kTimingOnly : Status::kFailed;
    if (result.status == Status::kTimingOnly) {
      result.range_mode = RangeMode::kUser;
      result.samples.push_back({timed.launch, 0, duration_ns});
      std::erase_if(result.metrics, [](const Metric& metric) { return metric.name == kDurationMetric; });
      result.metrics.push_back({std::string(kDurationMetric), "ns", duration_ns.value()});
    }
    publish(result);
    return true;
  });
}

}  // namespace prof
