#pragma once

#include "base/clock.h"
#include "injection/seam/counter_backend.h"
#include "injection/seam/rank.h"

namespace prof {

/// Gives each sampler of one context its pass. Warp sampling comes before a result's counters, and the others come
/// after them. A sampler that fails costs only its own metrics.
class SamplerPasses {
 public:
  SamplerPasses(CounterBackend& counters, Rank& rank) : counters_(counters), plan_(counters.plan()), rank_(rank) {}

  uint32_t passes() const { return static_cast<uint32_t>(plan_.samplers.size()); }
  /// True if a sampler may need a second pass, with an interval that suits the kernel.
  bool may_repeat() const;
  /// True if the result's next pass is a sampler's.
  bool is_due(const Result& result) const;

  /// Starts the result's next sampler. Throws CounterError only if the counters are not to be had at all.
  void start(const Result& result, bool has_counters);
  const Sampler* running() const { return running_; }
  bool endangers_graphs() const { return running_ != nullptr && failure_.empty() && running_->breaks_graphs(); }
  /// Turns off a sampler that endangers graphs. Its pass stays open, and gives nothing.
  void spare_graphs();
  /// Stops the sampler and adds its pass to the result, which is null if the pass was spoiled.
  void stop(Result* result, uint64_t launch);

 private:
  void record(Sampler::Reading reading, Result& result);

  CounterBackend& counters_;
  const CounterPlan& plan_;
  Rank& rank_;

  Sampler* running_ = nullptr;
  std::string failure_;
  Instant started_;
};

}  // namespace prof
