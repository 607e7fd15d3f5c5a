#pragma once

#include "chips/timeline_config.h"
#include "injection/backend/range_session.h"
#include "injection/seam/rank.h"

namespace prof {

/// The CounterBackend of one context, on CUPTI's range profiler and its three samplers.
class CuptiCounters : public CounterBackend {
 public:
  /// Plans the metrics of the rank's settings for the device's chip. Throws CuptiError.
  CuptiCounters(CUcontext context, int device, Rank& rank);

  const CounterPlan& plan() const override { return plan_; }
  RangeProfiler& range_profiler() override { return session_; }
  void require_counters() override;

  std::vector<Metric> evaluate(std::span<const uint8_t> image, size_t range, bool has_all_passes) const override {
    return config_.evaluate(image, range, has_all_passes);
  }
  std::vector<std::string> metrics_of_pass(uint32_t pass) const override;

  void pass_started(RangeMode mode) override;
  void pass_stopped(RangeMode mode) override;
  std::optional<double> take_duration_ns(uint32_t correlation_id, uint64_t symbol) override;
  void send_module(uint32_t checksum) override;

 private:
  void plan_metrics();
  void plan_samplers(int device);

  CUcontext context_;
  Rank& rank_;
  CounterConfig config_;
  TimelineConfig timeline_;
  RangeSession session_;
  CounterPlan plan_;
};

}  // namespace prof
