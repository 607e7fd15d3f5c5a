#include "injection/open_results.h"

#include <algorithm>
#include <utility>

namespace prof {
namespace {

void explain_gaps(Result& result, const std::string& reason) {
  for (Metric& metric : result.metrics) {
    if (!metric.measured()) metric.reason = reason;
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

void OpenResults::advance(WorkKey work, uint32_t passes_done, RangeMode mode, const Sample& sample,
                          std::vector<Metric> values) {
  Entry& entry = open_.at(work);
  Result& result = entry.result;
  result.passes_done = passes_done;
  result.range_mode = mode;
  result.samples.push_back(sample);
  result.note.clear();
  entry.misses = 0;
  auto next = result.metrics.begin();
  for (Metric& value : values) {
    next = std::find_if(next, result.metrics.end(), [&](const Metric& metric) { return metric.name == value.name; });
    if (next != result.metrics.end()) *next = std::move(value);
  }
  if (passes_done < result.passes_total) {
    // Until the pass that times the kernel has come, its launch's own duration is the same figure.
    Metric* duration = result.find(kDurationMetric);
    if (duration != nullptr && !duration->measured() && duration->reason.empty() && sample.duration_ns)
      duration->value = *sample.duration_ns;
    return publish(result);
  }

  result.status = Status::kComplete;
  result.samples.erase(result.samples.begin(), result.samples.begin() + static_cast<ptrdiff_t>(entry.stale_samples));
  for (Metric& metric : result.metrics) {
    if (!metric.measured() && metric.reason.empty()) metric.reason = "CUPTI gave no value";
  }
  publish(result);
  open_.erase(work);
}

void OpenResults::restart(WorkKey work) {
  Entry& entry = open_.at(work);
  entry.stale_samples = entry.result.samples.size();
  if (std::exchange(entry.result.passes_done, 0) > 0) publish(entry.result);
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
