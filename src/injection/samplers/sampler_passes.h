#pragma once

#include <memory>

#include "base/clock.h"
#include "chips/timeline_config.h"
#include "injection/link/supervisor_client.h"
#include "injection/samplers/sampler.h"

namespace prof {

/// The probes that the settings ask for on one context, and their passes. Warp sampling comes before a result's
/// counters, and the others after them. A probe that fails costs only its own metrics.
class SamplerPasses {
 public:
  SamplerPasses(CUcontext context, int device, const std::string& chip, SupervisorClient& head);

  uint32_t passes() const { return static_cast<uint32_t>(samplers_.size()); }
  /// Whether a pass may have to be made again.
  bool adapt() const;
  /// With no values, and with their reasons if they will get none.
  std::vector<Metric> metrics() const;
  /// Timeline metrics that the chip cannot sample.
  const Chip::Names& unknown() const { return timeline_.unknown(); }
  /// The probe that has the result's next pass, if any has.
  const Sampler* due(const Result& result, uint32_t counter_passes) const;

  /// Throws CuptiError only if the counters are not to be had at all.
  void start(const Result& result, bool have_counters);
  bool endangers_graphs() const { return running_ != nullptr && failure_.empty() && running_->breaks_graphs(); }
  /// Turns such a probe off. Its pass stays open, and gives nothing.
  void spare_graphs();
  const Sampler* running() const { return running_; }
  /// Adds the pass to the result. With no result, it was spoiled.
  void stop(Result* result, uint64_t launch);

 private:
  void record(Sampler::Reading reading, Result& result, bool again);

  CUcontext context_;
  SupervisorClient& head_;
  TimelineConfig timeline_;
  std::vector<std::unique_ptr<Sampler>> samplers_;
  uint32_t leading_ = 0;

  Sampler* running_ = nullptr;
  std::string failure_;
  Instant started_;
};

}  // namespace prof
