#pragma once

#include <cupti_profiler_host.h>

#include <array>
#include <map>
#include <string>
#include <vector>

// The simulated CUPTI has the real one's chips and metric names, which list_metrics.cpp writes out during the build.
namespace sim {

struct ChipMetrics {
  struct Entry {
    CUpti_MetricType type;
    std::string description;
  };
  using NamesByType = std::array<std::vector<const char*>, CUPTI_METRIC_TYPE__COUNT>;

  std::map<std::string, Entry, std::less<>> metrics;
  NamesByType base_names;
};

const std::vector<const char*>& chip_names();
/// Returns the suffixes of a type of metric. They are the same for all such metrics, on every chip.
const std::vector<const char*>& suffixes_of(CUpti_MetricType type);
/// Returns null if there is no such chip.
const ChipMetrics* metrics_of(const std::string& chip);

}  // namespace sim
