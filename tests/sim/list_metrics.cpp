// list-metrics FOLDER: a step of the build. Writes the real chips' metrics for the simulated CUPTI to read: a file
// "chips", and for each chip a file with lines of "TYPE NAME DESCRIPTION". It asks the library behind CUPTI, as
// CUPTI 13.2 itself crashes where there is no driver.

#include <nvperf_cuda_host.h>
#include <nvperf_host.h>

#include <fstream>
#include <span>
#include <string>
#include <vector>

#define LIST_PARAMS(Type, name) \
  Type name { .structSize = Type##_STRUCT_SIZE }

namespace {

const char* description_of(NVPW_MetricsEvaluator* evaluator, NVPW_MetricType type, size_t index) {
  const auto ask = [&](auto request, auto function) {
    request.pMetricsEvaluator = evaluator;
    return function(&request) == NVPA_STATUS_SUCCESS && request.pDescription != nullptr ? request.pDescription : "";
  };
  LIST_PARAMS(NVPW_MetricsEvaluator_GetCounterProperties_Params, counter);
  LIST_PARAMS(NVPW_MetricsEvaluator_GetRatioMetricProperties_Params, ratio);
  LIST_PARAMS(NVPW_MetricsEvaluator_GetThroughputMetricProperties_Params, throughput);
  counter.counterIndex = ratio.ratioMetricIndex = throughput.throughputMetricIndex = index;
  if (type == NVPW_METRIC_TYPE_COUNTER) return ask(counter, NVPW_MetricsEvaluator_GetCounterProperties);
  if (type == NVPW_METRIC_TYPE_RATIO) return ask(ratio, NVPW_MetricsEvaluator_GetRatioMetricProperties);
  return ask(throughput, NVPW_MetricsEvaluator_GetThroughputMetricProperties);
}

void write_chip(const char* chip, std::ofstream out) {
  LIST_PARAMS(NVPW_CUDA_MetricsEvaluator_CalculateScratchBufferSize_Params, size);
  size.pChipName = chip;
  if (NVPW_CUDA_MetricsEvaluator_CalculateScratchBufferSize(&size) != NVPA_STATUS_SUCCESS) return;
  std::vector<uint8_t> scratch(size.scratchBufferSize);
  LIST_PARAMS(NVPW_CUDA_MetricsEvaluator_Initialize_Params, start);
  start.pChipName = chip;
  start.pScratchBuffer = scratch.data();
  start.scratchBufferSize = scratch.size();
  if (NVPW_CUDA_MetricsEvaluator_Initialize(&start) != NVPA_STATUS_SUCCESS) return;
  // CUPTI numbers the types in the same way.
  for (const auto type : {NVPW_METRIC_TYPE_COUNTER, NVPW_METRIC_TYPE_RATIO, NVPW_METRIC_TYPE_THROUGHPUT}) {
    LIST_PARAMS(NVPW_MetricsEvaluator_GetMetricNames_Params, names);
    names.pMetricsEvaluator = start.pMetricsEvaluator;
    names.metricType = static_cast<uint8_t>(type);
    NVPW_MetricsEvaluator_GetMetricNames(&names);
    for (size_t i = 0; i < names.numMetrics; ++i) {
      const std::string description = description_of(start.pMetricsEvaluator, type, i);
      out << type << ' ' << names.pMetricNames + names.pMetricNameBeginIndices[i] << ' '
          << description.substr(0, description.find('\n')) << '\n';
    }
  }
}

}  // namespace

int main(int argc, char** argv) {
  LIST_PARAMS(NVPW_InitializeHost_Params, start);
  LIST_PARAMS(NVPW_GetSupportedChipNames_Params, chips);
  if (argc != 2 || NVPW_InitializeHost(&start) != NVPA_STATUS_SUCCESS ||
      NVPW_GetSupportedChipNames(&chips) != NVPA_STATUS_SUCCESS)
    return 1;
  const std::string folder = argv[1] + std::string("/");
  std::ofstream index(folder + "chips");
  for (const char* chip : std::span(chips.ppChipNames, chips.numChipNames)) {
    index << chip << '\n';
    write_chip(chip, std::ofstream(folder + chip));
  }
  return index.flush() ? 0 : 1;
}
