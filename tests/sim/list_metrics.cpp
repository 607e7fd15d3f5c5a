// list-metrics FOLDER: a step of the build. Writes what the real CUPTI knows for the simulated one to read: a file
// "chips", and for each chip a file with lines of "TYPE NAME DESCRIPTION" and "TYPE .SUFFIX ".

#include <cupti_profiler_host.h>

#include <fstream>
#include <span>
#include <string>
#include <vector>

#define LIST_PARAMS(Type, name) \
  Type name { .structSize = Type##_STRUCT_SIZE }

namespace {

void write_type(CUpti_Profiler_Host_Object* host, CUpti_MetricType type, std::ostream& out) {
  LIST_PARAMS(CUpti_Profiler_Host_GetBaseMetrics_Params, bases);
  bases.pHostObject = host;
  bases.metricType = type;
  cuptiProfilerHostGetBaseMetrics(&bases);
  const std::vector<std::string> names(bases.ppMetricNames, bases.ppMetricNames + bases.numMetrics);
  for (const std::string& name : names) {
    LIST_PARAMS(CUpti_Profiler_Host_GetMetricProperties_Params, properties);
    properties.pHostObject = host;
    properties.pMetricName = name.c_str();
    cuptiProfilerHostGetMetricProperties(&properties);
    const std::string description = properties.pDescription != nullptr ? properties.pDescription : "";
    out << type << ' ' << name << ' ' << description.substr(0, description.find('\n')) << '\n';
  }
  // All metrics of a type have the same suffixes.
  LIST_PARAMS(CUpti_Profiler_Host_GetSubMetrics_Params, suffixes);
  suffixes.pHostObject = host;
  suffixes.metricType = type;
  suffixes.pMetricName = names.empty() ? "" : names.back().c_str();
  cuptiProfilerHostGetSubMetrics(&suffixes);
  for (const char* suffix : std::span(suffixes.ppSubMetrics, suffixes.numOfSubmetrics))
    out << type << ' ' << suffix << " \n";
}

}  // namespace

int main(int argc, char** argv) {
  LIST_PARAMS(CUpti_Profiler_Host_GetSupportedChips_Params, chips);
  if (argc != 2 || cuptiProfilerHostGetSupportedChips(&chips) != CUPTI_SUCCESS) return 1;
  const std::string folder = argv[1];
  std::ofstream index(folder + "/chips");
  for (const char* chip : std::span(chips.ppChipNames, chips.numChips)) {
    index << chip << '\n';
    LIST_PARAMS(CUpti_Profiler_Host_Initialize_Params, host);
    host.pChipName = chip;
    if (cuptiProfilerHostInitialize(&host) != CUPTI_SUCCESS) continue;
    std::ofstream out(folder + "/" + chip);
    for (const auto type : {CUPTI_METRIC_TYPE_COUNTER, CUPTI_METRIC_TYPE_RATIO, CUPTI_METRIC_TYPE_THROUGHPUT}) {
      write_type(host.pHostObject, type, out);
    }
  }
  return index.flush() ? 0 : 1;
}
