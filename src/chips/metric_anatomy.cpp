#include "chips/metric_anatomy.h"

#include <nvperf_cuda_host.h>
#include <nvperf_host.h>

#include <algorithm>

#include "chips/cupti.h"

namespace prof {
namespace {

#define PROF_NVPERF_FUNCTIONS(X)                                \
  X(NVPW_CUDA_MetricsEvaluator_CalculateScratchBufferSize)      \
  X(NVPW_CUDA_MetricsEvaluator_Initialize)                      \
  X(NVPW_InitializeHost)                                        \
  X(NVPW_MetricsEvaluator_ConvertMetricNameToMetricEvalRequest) \
  X(NVPW_MetricsEvaluator_Destroy)                              \
  X(NVPW_MetricsEvaluator_GetMetricNames)                       \
  X(NVPW_MetricsEvaluator_GetMetricRawDependencies)             \
  X(NVPW_MetricsEvaluator_GetMetricTypeAndIndex)                \
  X(NVPW_MetricsEvaluator_GetThroughputMetricProperties)

constexpr const char* kNvperfLibrary = "libnvperf_host.so";

struct Nvperf {
  PROF_NVPERF_FUNCTIONS(PROF_DECLARE)
};

const Nvperf& nvperf() {
  static const Nvperf functions = [] {
    void* library = cupti_companion(kNvperfLibrary);
    Nvperf loaded;
#define PROF_BIND(name) bind_symbol(loaded.name, library, #name, kOldCuptiRemedy);
    PROF_NVPERF_FUNCTIONS(PROF_BIND)
#undef PROF_BIND
    return loaded;
  }();
  return functions;
}

void check_nvperf(NVPA_Status status, const char* call) {
  if (status != NVPA_STATUS_SUCCESS) throw std::runtime_error(call + (" failed with " + std::to_string(status)));
}

#define PROF_NVPERF_CALL(function, request) check_nvperf(nvperf().function(request), #function)

/// Returns the passes of a config image that hold a raw counter. CUDA 13.2 has this call but no longer declares it,
/// so its parameters are spelt out here, and it is bound by itself so that nothing else depends on it.
std::vector<size_t> passes_of_counter(const char* counter, std::span<const uint8_t> image) {
  struct Request {
    size_t struct_size;
    void* reserved;
    const uint8_t* image;
    size_t image_size;
    const char* counter;
    size_t* passes;
    size_t pass_count;
  } request{sizeof(Request), nullptr, image.data(), image.size(), counter};
  constexpr const char* kCall = "NVPW_Config_GetRawCounterInfo";
  static const auto ask = reinterpret_cast<NVPA_Status (*)(Request*)>(
      find_symbol(cupti_companion(kNvperfLibrary), kCall, "This release of CUPTI does not tell"));
  check_nvperf(ask(&request), kCall);  // The first call gives only the count.
  std::vector<size_t> passes(request.pass_count);
  request.passes = passes.data();
  check_nvperf(ask(&request), kCall);
  return passes;
}

void destroy_evaluator(NVPW_MetricsEvaluator* evaluator) {
  PROF_PARAMS(NVPW_MetricsEvaluator_Destroy_Params, request);
  request.pMetricsEvaluator = evaluator;
  nvperf().NVPW_MetricsEvaluator_Destroy(&request);
}

}  // namespace

MetricAnatomy::MetricAnatomy(const std::string& chip) : evaluator_(nullptr, destroy_evaluator) {
  PROF_PARAMS(NVPW_InitializeHost_Params, start);
  PROF_NVPERF_CALL(NVPW_InitializeHost, &start);
  PROF_PARAMS(NVPW_CUDA_MetricsEvaluator_CalculateScratchBufferSize_Params, size);
  size.pChipName = chip.c_str();
  PROF_NVPERF_CALL(NVPW_CUDA_MetricsEvaluator_CalculateScratchBufferSize, &size);
  scratch_.resize(size.scratchBufferSize);
  PROF_PARAMS(NVPW_CUDA_MetricsEvaluator_Initialize_Params, request);
  request.pChipName = chip.c_str();
  request.pScratchBuffer = scratch_.data();
  request.scratchBufferSize = scratch_.size();
  PROF_NVPERF_CALL(NVPW_CUDA_MetricsEvaluator_Initialize, &request);
  evaluator_.reset(request.pMetricsEvaluator);
}

std::set<std::string> MetricAnatomy::breakdown(const std::string& metric) const {
  PROF_PARAMS(NVPW_MetricsEvaluator_GetMetricTypeAndIndex_Params, request);
  request.pMetricsEvaluator = evaluator_.get();
  request.pMetricName = metric.c_str();
  std::set<std::string> parts;
  if (nvperf().NVPW_MetricsEvaluator_GetMetricTypeAndIndex(&request) == NVPA_STATUS_SUCCESS &&
      request.metricType == NVPW_METRIC_TYPE_THROUGHPUT) {
    add_parts(request.metricIndex, parts);
  }
  return parts;
}

void MetricAnatomy::add_parts(size_t throughput, std::set<std::string>& parts) const {
  PROF_PARAMS(NVPW_MetricsEvaluator_GetMetricNames_Params, counters);
  counters.pMetricsEvaluator = evaluator_.get();
  counters.metricType = NVPW_METRIC_TYPE_COUNTER;
  PROF_NVPERF_CALL(NVPW_MetricsEvaluator_GetMetricNames, &counters);
  PROF_PARAMS(NVPW_MetricsEvaluator_GetThroughputMetricProperties_Params, request);
  request.pMetricsEvaluator = evaluator_.get();
  request.throughputMetricIndex = throughput;
  PROF_NVPERF_CALL(NVPW_MetricsEvaluator_GetThroughputMetricProperties, &request);
  for (const size_t index : std::span(request.pCounterIndices, request.numCounters)) {
    parts.emplace(counters.pMetricNames + counters.pMetricNameBeginIndices[index]);
  }
  for (const size_t inner : std::span(request.pSubThroughputIndices, request.numSubThroughputs))
    add_parts(inner, parts);
}

std::set<size_t> MetricAnatomy::passes_of(const std::string& metric, std::span<const uint8_t> image) const {
  NVPW_MetricEvalRequest wanted{};
  PROF_PARAMS(NVPW_MetricsEvaluator_ConvertMetricNameToMetricEvalRequest_Params, convert);
  convert.pMetricsEvaluator = evaluator_.get();
  convert.pMetricName = metric.c_str();
  convert.pMetricEvalRequest = &wanted;
  convert.metricEvalRequestStructSize = NVPW_MetricEvalRequest_STRUCT_SIZE;
  PROF_NVPERF_CALL(NVPW_MetricsEvaluator_ConvertMetricNameToMetricEvalRequest, &convert);

  // This is called once for the length of its answer, and once for the answer.
  PROF_PARAMS(NVPW_MetricsEvaluator_GetMetricRawDependencies_Params, needs);
  needs.pMetricsEvaluator = evaluator_.get();
  needs.pMetricEvalRequests = &wanted;
  needs.numMetricEvalRequests = 1;
  needs.metricEvalRequestStructSize = NVPW_MetricEvalRequest_STRUCT_SIZE;
  needs.metricEvalRequestStrideSize = sizeof wanted;
  PROF_NVPERF_CALL(NVPW_MetricsEvaluator_GetMetricRawDependencies, &needs);
  std::vector<const char*> counters(needs.numRawDependencies);
  needs.ppRawDependencies = counters.data();
  PROF_NVPERF_CALL(NVPW_MetricsEvaluator_GetMetricRawDependencies, &needs);

  std::set<size_t> passes;
  std::vector<std::vector<size_t>> repeated;
  for (const char* counter : counters) {
    const std::vector<size_t> indices = passes_of_counter(counter, image);
    indices.size() > 1 ? repeated.push_back(indices) : passes.insert(indices.begin(), indices.end());
  }
  // Cycle counts are taken again in many passes, and any one of those will do.
  for (const auto& indices : repeated) {
    if (std::ranges::none_of(indices, [&](size_t pass) { return passes.contains(pass); }))
      passes.insert(indices.front());
  }
  return passes;
}

}  // namespace prof
