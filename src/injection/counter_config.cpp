#include "injection/counter_config.h"

#include <algorithm>
#include <cmath>

namespace prof {
namespace {

std::string chip_of(int device) {
  PROF_PARAMS(CUpti_Profiler_Initialize_Params, start);
  PROF_CALL(cuptiProfilerInitialize, &start);
  PROF_PARAMS(CUpti_Device_GetChipName_Params, query);
  query.deviceIndex = static_cast<size_t>(device);
  PROF_CALL(cuptiDeviceGetChipName, &query);
  return query.pChipName;
}

/// CUPTI's "gpc_cycle" or "instruction" as reports name it.
std::string short_dimension(std::string_view word) {
  word.remove_prefix(word.rfind('_') + 1);
  if (word == "nanosecond") return "ns";
  if (word == "second") return "s";
  if (word == "percent") return "%";
  if (word == "instruction") return "inst";
  return word == "unitless" ? "" : std::string(word);
}

std::string short_unit(std::string_view unit) {
  const size_t slash = unit.find('/');
  if (slash == std::string_view::npos) return short_dimension(unit);
  const std::string rate = short_dimension(unit.substr(0, slash)) + "/" + short_unit(unit.substr(slash + 1));
  return rate == "cycle/s" ? "hz" : rate;
}

std::vector<std::string> suffixes_of(CUpti_MetricType type) {
  if (type == CUPTI_METRIC_TYPE_COUNTER) return {".avg", ".max", ".min", ".sum"};
  if (type == CUPTI_METRIC_TYPE_RATIO) return {".max_rate", ".pct", ".ratio"};
  return {".avg.pct_of_peak_sustained_active", ".avg.pct_of_peak_sustained_elapsed"};
}

CUptiResult add_metrics(CUpti_Profiler_Host_Object* host, std::vector<const char*> names) {
  PROF_PARAMS(CUpti_Profiler_Host_ConfigAddMetrics_Params, request);
  request.pHostObject = host;
  request.ppMetricNames = names.data();
  request.numMetrics = names.size();
  return api().cuptiProfilerHostConfigAddMetrics(&request);
}

}  // namespace

CounterConfig::CounterConfig(int device, const std::vector<std::string>& optional,
                             const std::vector<std::string>& required)
    : chip_(chip_of(device)), host_(make_host()) {
  for (const std::string& name : optional) add(name);
  for (const std::string& name : required) {
    if (!add(name)) unknown_.push_back(name);
  }
  if (!metrics_.empty()) schedule();
}

CounterConfig::Host CounterConfig::make_host() const {
  PROF_PARAMS(CUpti_Profiler_Host_Initialize_Params, request);
  request.profilerType = CUPTI_PROFILER_TYPE_RANGE_PROFILER;
  request.pChipName = chip_.c_str();
  PROF_CALL(cuptiProfilerHostInitialize, &request);
  return {request.pHostObject, [](CUpti_Profiler_Host_Object* host) {
            PROF_PARAMS(CUpti_Profiler_Host_Deinitialize_Params, release);
            release.pHostObject = host;
            api().cuptiProfilerHostDeinitialize(&release);
          }};
}

bool CounterConfig::add(const std::string& name) {
  if (std::any_of(metrics_.begin(), metrics_.end(), [&](const Metric& known) { return known.name == name; }))
    return true;
  PROF_PARAMS(CUpti_Profiler_Host_GetMetricProperties_Params, properties);
  properties.pHostObject = host_.get();
  properties.pMetricName = name.c_str();
  if (api().cuptiProfilerHostGetMetricProperties(&properties) != CUPTI_SUCCESS) return false;
  if (name.find('.') == std::string::npos) {
    bool any = false;
    for (const std::string& suffix : suffixes_of(properties.metricType)) any = add(name + suffix) || any;
    return any;
  }
  Metric metric{.name = name, .unit = short_unit(properties.pDimUnit != nullptr ? properties.pDimUnit : "")};
  // On a spare object, because one that has refused a metric refuses all later ones.
  if (add_metrics(make_host().get(), {name.c_str()}) != CUPTI_SUCCESS) return false;
  metrics_.push_back(std::move(metric));
  is_throughput_.push_back(properties.metricType == CUPTI_METRIC_TYPE_THROUGHPUT);
  return true;
}

void CounterConfig::schedule() {
  check(add_metrics(host_.get(), names()), "cuptiProfilerHostConfigAddMetrics");
  PROF_PARAMS(CUpti_Profiler_Host_GetConfigImageSize_Params, size);
  size.pHostObject = host_.get();
  PROF_CALL(cuptiProfilerHostGetConfigImageSize, &size);
  image_.resize(size.configImageSize);

  PROF_PARAMS(CUpti_Profiler_Host_GetConfigImage_Params, fill);
  fill.pHostObject = host_.get();
  fill.configImageSize = image_.size();
  fill.pConfigImage = image_.data();
  PROF_CALL(cuptiProfilerHostGetConfigImage, &fill);

  PROF_PARAMS(CUpti_Profiler_Host_GetNumOfPasses_Params, count);
  count.configImageSize = image_.size();
  count.pConfigImage = image_.data();
  PROF_CALL(cuptiProfilerHostGetNumOfPasses, &count);
  passes_ = static_cast<uint32_t>(count.numOfPasses);
}

std::vector<const char*> CounterConfig::names() const {
  std::vector<const char*> names;
  names.reserve(metrics_.size());
  for (const Metric& metric : metrics_) names.push_back(metric.name.c_str());
  return names;
}

std::vector<Metric> CounterConfig::evaluate(std::span<const uint8_t> counters, size_t range, bool complete) const {
  std::vector<Metric> wanted;
  std::vector<const char*> names;
  for (size_t i = 0; i < metrics_.size(); ++i) {
    // A throughput is the largest of its parts. With passes missing, CUPTI gives the largest so far instead of NaN.
    if (is_throughput_[i] && !complete) continue;
    wanted.push_back(metrics_[i]);
    names.push_back(metrics_[i].name.c_str());
  }
  if (wanted.empty()) return wanted;
  std::vector<double> values(wanted.size());
  PROF_PARAMS(CUpti_Profiler_Host_EvaluateToGpuValues_Params, request);
  request.pHostObject = host_.get();
  request.pCounterDataImage = counters.data();
  request.counterDataImageSize = counters.size();
  request.rangeIndex = range;
  request.ppMetricNames = names.data();
  request.numMetrics = names.size();
  request.pMetricValues = values.data();
  PROF_CALL(cuptiProfilerHostEvaluateToGpuValues, &request);
  for (size_t i = 0; i < wanted.size(); ++i) {
    if (std::isfinite(values[i])) wanted[i].value = values[i];
  }
  std::erase_if(wanted, [](const Metric& metric) { return !metric.measured(); });
  return wanted;
}

}  // namespace prof
