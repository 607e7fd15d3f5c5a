#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <string>
#include <vector>

struct NVPW_MetricsEvaluator;

namespace prof {

/// What a chip's metrics are made of. CUPTI does not say, but libnvperf_host, which comes with it, does.
/// Failures throw std::runtime_error.
class MetricAnatomy {
 public:
  explicit MetricAnatomy(const std::string& chip);

  /// The base names of the counters whose largest share is the throughput. Empty for any other metric.
  std::set<std::string> breakdown(const std::string& metric) const;
  /// The passes of a config image, from 0, that collect something for a metric with that full name.
  std::set<size_t> passes_of(const std::string& metric, std::span<const uint8_t> image) const;

 private:
  void add_parts(size_t throughput, std::set<std::string>& parts) const;

  std::vector<uint8_t> scratch_;
  std::unique_ptr<NVPW_MetricsEvaluator, void (*)(NVPW_MetricsEvaluator*)> evaluator_;
};

}  // namespace prof
