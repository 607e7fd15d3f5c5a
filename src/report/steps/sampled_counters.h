#pragma once

#include <functional>

#include "model/samples.h"
#include "report/fit/rate_fit.h"
#include "report/steps/step_plan.h"

namespace prof {

/// What the counters that were sampled beside one timeline say about its steady steps.
struct SampledCounters {
  struct Work {
    /// There is one for each metric. A count is that of one launch, and anything else is an average over its time.
    std::vector<Estimate> estimates;
    std::vector<int64_t> starts_ns;  ///< Its launches in the middle step start at these times.
  };

  std::vector<std::string> metrics;
  std::vector<Work> works;  ///< This is in the order of StepPlan::works, and empty if there is a `problem`.
  std::string problem;      ///< Says why no work has any value.
  double coverage = 0;      ///< The samples that were used cover this share of the steps.
  /// These are the instructions of the kernels that do not communicate. The others run some for as long as they wait.
  std::optional<double> instructions_per_step;
  std::optional<double> sm_clock_hz;

  Estimate estimate(size_t work, const std::string& metric) const;
};

/// Another process was using the GPU from the first of these times to the second.
using SharedSpans = std::vector<std::pair<int64_t, int64_t>>;

/// Fits the samples to the timeline's pieces of work. `next_block` gives the blocks by their start, and then nothing.
SampledCounters fit_counters(const GpuTimeline& timeline, const StepPlan& plan, const GpuSamples& gpu,
                             const SharedSpans& shared, const std::function<std::optional<SampleBlock>()>& next_block);

/// Returns true if launches of several kernels now and then take a time slice longer than usual. That shows another
/// process on the GPU even where the rank's own kernels leave no gaps in which to see it.
bool is_time_sliced(const GpuTimeline& timeline, const StepPlan& plan);

}  // namespace prof
