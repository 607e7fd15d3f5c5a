// The simulated CUPTI: how metrics fall into passes, and their made-up values.

#include <cupti_profiler_host.h>
#include <cupti_profiler_target.h>
#include <cupti_target.h>
#include <cstring>

#include <algorithm>
#include <cmath>
#include <csignal>
#include <optional>
#include <set>
#include <utility>

#include "chip_metrics.h"
#include "counters.h"

struct CUpti_Profiler_Host_Object {
  const sim::ChipMetrics& chip;
  bool sampling = false;  ///< Under PM sampling, all counters but those of L1 fit one pass.
  std::set<uint8_t> groups;
  std::optional<bool> has_links;  ///< NVLink's counters mix with no other metric but the duration.
  bool poisoned = false;
};

namespace {

struct Metric {
  std::string_view name;
  std::string_view suffix;
  uint8_t group = 0;
  CUpti_MetricType type = CUPTI_METRIC_TYPE_COUNTER;
  const char* description = nullptr;

  bool has(std::string_view part) const { return name.find(part) != std::string_view::npos; }
  /// A throughput is made of counters from two groups.
  uint8_t last_group() const {
    return type == CUPTI_METRIC_TYPE_THROUGHPUT ? (group + 1) % sim::kCounterGroups : group;
  }
};

bool starts_with_any(std::string_view text, std::initializer_list<std::string_view> prefixes) {
  return std::any_of(prefixes.begin(), prefixes.end(),
                     [&](std::string_view prefix) { return text.starts_with(prefix); });
}

std::optional<Metric> parse(const CUpti_Profiler_Host_Object& host, std::string_view name) {
  const size_t dot = std::min(name.find('.'), name.size());
  const std::string_view base = name.substr(0, dot);
  auto known = host.chip.metrics.find(base);
  // The chip's list is that of the range profiler, and some counters have a twin that can only be sampled.
  if (known == host.chip.metrics.end() && host.sampling && base.ends_with("_realtime"))
    known = host.chip.metrics.find(base.substr(0, base.rfind('_')));
  if (known == host.chip.metrics.end()) return std::nullopt;
  Metric metric{name, name.substr(dot), 1, known->second.type, known->second.description.c_str()};
  if (starts_with_any(name, {"gpu__", "gpc__", "sys__"})) metric.group = 0;
  if (starts_with_any(name, {"l1tex__", "lts__"})) metric.group = 2;
  if (starts_with_any(name, {"sm__", "smsp__"})) metric.group = 3;
  const auto& suffixes = sim::suffixes_of(metric.type);
  const bool fits = std::find(suffixes.begin(), suffixes.end(), metric.suffix) != suffixes.end();
  return fits || metric.suffix.empty() ? std::optional(metric) : std::nullopt;
}

const char* unit_of(const Metric& metric) {
  if (metric.has(".pct")) return "percent";
  if (metric.has("__time")) return "nanosecond";
  if (metric.has("bytes")) return metric.has(".per_second") ? "byte/second" : "byte";
  if (metric.has("cycles")) return metric.has(".per_second") ? "gpc_cycle/second" : "gpc_cycle";
  if (metric.has("sectors")) return "l2_sector";
  if (metric.has("inst")) return "instruction";
  const bool sums_over_cycles = !metric.has("per_") && !metric.has(".peak");
  if (metric.has("__ctas_active") && sums_over_cycles) return "ctagpc_cycle";
  if (metric.has("__warps_active") && sums_over_cycles) return "gpc_cyclewarp";
  if (metric.has("ctas")) return "cta";
  return metric.has("warps") ? "warp" : "unitless";
}

double value_of(const Metric& metric, const sim::Range& range) {
  if (range.sample.end_ns != 0) return range.sample.value_of(metric.name);
  const sim::Totals& totals = range.groups.at(metric.group);
  if (totals.passes == 0) return NAN;
  const double duration_ns = totals.duration_ns / totals.passes;
  if (metric.has("tensor")) return 0;
  if (metric.has(".pct")) {
    const double share = 1 + static_cast<double>(metric.name.size() % 90);
    return range.groups.at(metric.last_group()).passes > 0 ? share : share / 2;  // CUPTI gives the largest part so far.
  }
  const double running = 1 - totals.switched_out_ns / totals.duration_ns;  // Cycles are not counted meanwhile.
  if (metric.has(".per_second")) return 2e9 * running;
  if (metric.has("__time")) return duration_ns;
  if (metric.has("cycles")) return 2 * duration_ns * running;
  if (metric.has("ctas")) return totals.blocks / totals.passes;
  if (metric.has("bytes")) return 8 * totals.threads / totals.passes;
  return (metric.has("thread") ? totals.threads : std::ceil(totals.threads / 32)) / totals.passes;
}

}  // namespace

CUptiResult cuptiProfilerInitialize(CUpti_Profiler_Initialize_Params* /*request*/) {
  return sim::has_fault("no-permission") ? CUPTI_ERROR_INSUFFICIENT_PRIVILEGES : CUPTI_SUCCESS;
}

CUptiResult cuptiDeviceGetChipName(CUpti_Device_GetChipName_Params* request) {
  request->pChipName = "GH100";
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostInitialize(CUpti_Profiler_Host_Initialize_Params* request) {
  // CUPTI 13.0 refuses the longer structs of later headers.
  if (request->structSize > CUPTI_PROFILER_STRUCT_SIZE(CUpti_Profiler_Host_Initialize_Params, pHostObject))
    return CUPTI_ERROR_INVALID_PARAMETER;
  // CUPTI 13.2 clears the pointer that it has added, even beyond the size that it is told.
  std::fill_n(reinterpret_cast<char*>(request) + request->structSize, sizeof(void*), 0);
  const sim::ChipMetrics* chip = sim::metrics_of(request->pChipName);
  if (chip == nullptr) return CUPTI_ERROR_NOT_SUPPORTED;
  request->pHostObject =
      new CUpti_Profiler_Host_Object{*chip, request->profilerType == CUPTI_PROFILER_TYPE_PM_SAMPLING};
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostDeinitialize(CUpti_Profiler_Host_Deinitialize_Params* request) {
  delete request->pHostObject;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetSupportedChips(CUpti_Profiler_Host_GetSupportedChips_Params* request) {
  if (sim::has_fault("no-driver-crash")) std::raise(SIGSEGV);
  request->ppChipNames = sim::chip_names().data();
  request->numChips = sim::chip_names().size();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetBaseMetrics(CUpti_Profiler_Host_GetBaseMetrics_Params* request) {
  const auto& names = request->pHostObject->chip.base_names.at(request->metricType);
  request->ppMetricNames = const_cast<const char**>(names.data());
  request->numMetrics = names.size();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetSubMetrics(CUpti_Profiler_Host_GetSubMetrics_Params* request) {
  if (std::strchr(request->pMetricName, '.') == nullptr && sim::is_cupti_12()) return CUPTI_ERROR_INVALID_METRIC_NAME;
  const auto& suffixes = sim::suffixes_of(request->metricType);
  request->ppSubMetrics = const_cast<const char**>(suffixes.data());
  request->numOfSubmetrics = suffixes.size();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetMetricProperties(CUpti_Profiler_Host_GetMetricProperties_Params* request) {
  const auto metric = parse(*request->pHostObject, request->pMetricName);
  if (!metric || (metric->suffix.empty() && sim::is_cupti_12())) return CUPTI_ERROR_INVALID_METRIC_NAME;
  request->metricType = metric->type;
  request->pDescription = metric->description;
  request->pDimUnit = unit_of(*metric);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostConfigAddMetrics(CUpti_Profiler_Host_ConfigAddMetrics_Params* request) {
  CUpti_Profiler_Host_Object& host = *request->pHostObject;
  if (host.poisoned) return CUPTI_ERROR_UNKNOWN;
  for (const char* name : std::span(request->ppMetricNames, request->numMetrics)) {
    const auto metric = parse(host, name);
    if (!metric || metric->suffix.empty()) {
      host.poisoned = true;
      return CUPTI_ERROR_INVALID_PARAMETER;
    }
    if (host.sampling) {
      if (metric->has("_sass_")) return CUPTI_ERROR_INVALID_PARAMETER;
      if (!metric->has("sm__cycles_active.avg")) host.groups.insert(metric->has("l1tex__") ? 1 : 0);
      continue;
    }
    const bool link = starts_with_any(name, {"nvlrx__", "nvltx__", "pcie__", "ctc__"});
    if (!metric->has("gpu__time_duration") && std::exchange(host.has_links, link) == !link) {
      host.poisoned = true;
      return CUPTI_ERROR_NOT_SUPPORTED;
    }
    host.groups.insert({metric->group, metric->last_group()});
  }
  if (host.sampling && host.groups.empty()) host.groups.insert(0);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetConfigImageSize(CUpti_Profiler_Host_GetConfigImageSize_Params* request) {
  request->configImageSize = request->pHostObject->groups.size();
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetConfigImage(CUpti_Profiler_Host_GetConfigImage_Params* request) {
  std::copy(request->pHostObject->groups.begin(), request->pHostObject->groups.end(), request->pConfigImage);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostGetNumOfPasses(CUpti_Profiler_Host_GetNumOfPasses_Params* request) {
  request->numOfPasses = request->configImageSize;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiProfilerHostEvaluateToGpuValues(CUpti_Profiler_Host_EvaluateToGpuValues_Params* request) {
  const auto ranges = sim::header_of(request->pCounterDataImage).ranges();
  for (size_t i = 0; i < request->numMetrics; ++i) {
    const auto metric = parse(*request->pHostObject, request->ppMetricNames[i]);
    if (!metric || request->rangeIndex >= ranges.size()) return CUPTI_ERROR_INVALID_PARAMETER;
    request->pMetricValues[i] = value_of(*metric, ranges[request->rangeIndex]);
  }
  return CUPTI_SUCCESS;
}
