#include "model/sampler_metrics.h"

namespace prof {

SamplerKind sampler_for(std::string_view metric) {
  if (metric.starts_with("smsp__pcsamp_")) return SamplerKind::kWarpSampling;
  if (metric.starts_with(kTimelinePrefix) || metric.starts_with("profiler__pmsampler_")) return SamplerKind::kTimeline;
  const bool counted = metric == kExecutedMetric || metric == kThreadsExecutedMetric;
  return counted ? SamplerKind::kInstructionCounts : SamplerKind::kNone;
}

bool needs_patching(std::string_view metric) {
  return (metric.find("_sass_") != std::string_view::npos && !metric.ends_with(".peak_sustained")) ||
         sampler_for(metric) == SamplerKind::kInstructionCounts;
}

std::vector<std::string> metrics_of(SamplerKind sampler) {
  if (sampler == SamplerKind::kNone) return {};
  if (sampler == SamplerKind::kInstructionCounts) return {kExecutedMetric, kThreadsExecutedMetric};
  if (sampler == SamplerKind::kTimeline) return {kTimelineIntervalMetric, kTimelineBufferMetric, kTimelinePassesMetric};
  std::vector<std::string> names{kSampleCountMetric, kSampleIntervalMetric, kDroppedSamplesMetric, kStraySamplesMetric};
  for (const char* reason :
       {"barrier", "branch_resolving", "dispatch_stall", "drain", "imc_miss", "lg_throttle", "long_scoreboard",
        "math_pipe_throttle", "membar", "mio_throttle", "misc", "no_instructions", "not_selected", "selected",
        "short_scoreboard", "sleeping", "tex_throttle", "wait", "warpgroup_arrive"}) {
    names.push_back(std::string(kStallPrefix) + reason);
    names.push_back(std::string(kStallPrefix).append(reason).append(kNotIssued));
  }
  return names;
}

}  // namespace prof
