#pragma once

#include "chips/timeline_config.h"
#include "injection/seam/sampler.h"
#include "model/settings.h"

struct CUpti_PmSampling_Object;

namespace prof {

/// Samples one group of counters during a launch, with CUPTI's PM sampling. It sees the whole device.
class TimelineSampler : public Sampler {
 public:
  TimelineSampler(int device, const TimelineConfig& config, size_t group, const Sampling& options)
      : device_(device), group_(config.groups().at(group)), passes_(config.groups().size()), options_(options) {}

  std::vector<Metric> metrics() const override;
  bool adapts() const override { return !options_.pm_interval_ns; }
  bool breaks_graphs() const override { return false; }
  void start(double span_ns) override;
  Reading stop() override;
  void release() noexcept override;

 private:
  void make_image();
  /// Returns a timeline for each of the group's names, cut to the time in which the first of them shows activity.
  std::vector<Timeline> evaluate(size_t samples) const;

  int device_;
  const TimelineConfig::Group& group_;
  size_t passes_;
  Sampling options_;
  uint64_t interval_ns_ = 0;
  CUpti_PmSampling_Object* object_ = nullptr;
  std::vector<uint8_t> image_;
};

}  // namespace prof
