#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

struct NVPW_MetricsEvaluator;

namespace prof {

/// Tells what a chip's metrics are made of. CUPTI does not say, but libnvperf_host, which comes with it, does.
class MetricAnatomy {
 public:
  explicit MetricAnatomy(const std::string& chip);

  /// Returns the base names of the counters that a throughput is the maximum of. Any other metric gives none.
  std::set<std::string> breakdown(const std::string& metric) const;
  /// Returns the passes of a config image, from 0, that collect something for the metric with that full name.
  std::set<size_t> passes_of(const std::string& metric, std::span<const uint8_t> image) const;

 private:
  void add_parts(size_t throughput, std::set<std::string>& parts) const;

  std::vector<uint8_t> scratch_;
  std::unique_ptr<NVPW_MetricsEvaluator, void (*)(NVPW_MetricsEvaluator*)> evaluator_;
};

}  // namespace prof
