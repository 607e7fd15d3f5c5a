#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "injection/api.h"
#include "model/result.h"

namespace prof {

/// The metrics to collect on one chip, scheduled into passes.
class CounterConfig {
 public:
  /// `optional` metrics that the chip lacks are left out; `required` ones are listed in `unknown`.
  CounterConfig(int device, const std::vector<std::string>& optional, const std::vector<std::string>& required);

  const std::string& chip() const { return chip_; }
  const std::vector<std::string>& unknown() const { return unknown_; }
  /// With their units and no values.
  const std::vector<Metric>& metrics() const { return metrics_; }
  std::vector<const char*> names() const;
  uint32_t passes() const { return passes_; }
  std::span<const uint8_t> image() const { return image_; }

  /// The metrics of one range that have a value, when it has all its passes or, if not `complete`, some.
  std::vector<Metric> evaluate(std::span<const uint8_t> counters, size_t range, bool complete) const;

 private:
  using Host = std::unique_ptr<CUpti_Profiler_Host_Object, void (*)(CUpti_Profiler_Host_Object*)>;

  Host make_host() const;
  bool add(const std::string& name);
  void schedule();

  std::string chip_;
  Host host_;
  std::vector<Metric> metrics_;
  std::vector<bool> is_throughput_;
  std::vector<std::string> unknown_;
  std::vector<uint8_t> image_;
  uint32_t passes_ = 0;
};

}  // namespace prof
