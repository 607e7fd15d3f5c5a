#pragma once

#include <string>
#include <string_view>
#include <vector>

// These metrics do not come from the counters' passes. Each comes from a sampler, which takes a pass of its own.
namespace prof {

inline constexpr std::string_view kTimelinePrefix = "pmsampling:";
inline constexpr std::string_view kStallPrefix = "smsp__pcsamp_warps_issue_stalled_";
inline constexpr std::string_view kNotIssued = "_not_issued";

inline constexpr const char* kSampleCountMetric = "smsp__pcsamp_sample_count";
inline constexpr const char* kSampleIntervalMetric = "smsp__pcsamp_interval_cycles";
inline constexpr const char* kDroppedSamplesMetric = "smsp__pcsamp_samples_data_dropped";
inline constexpr const char* kStraySamplesMetric = "smsp__pcsamp_samples_unattributed";
inline constexpr const char* kExecutedMetric = "inst_executed";
inline constexpr const char* kThreadsExecutedMetric = "thread_inst_executed";
inline constexpr const char* kTimelineIntervalMetric = "profiler__pmsampler_interval_time";
inline constexpr const char* kTimelineBufferMetric = "profiler__pmsampler_buffer_size_bytes";
inline constexpr const char* kTimelinePassesMetric = "profiler__pmsampler_pass_groups";

enum class SamplerKind : uint8_t { kNone, kWarpSampling, kTimeline, kInstructionCounts };

SamplerKind sampler_for(std::string_view metric);
inline bool is_sampler_metric(std::string_view metric) { return sampler_for(metric) != SamplerKind::kNone; }
/// Returns true if CUPTI counts the metric by patching code into the kernel, which it also does for some counters.
bool needs_patching(std::string_view metric);
inline constexpr const char* kNoPatchedGraphs = "CUPTI cannot count the instructions of a CUDA graph but by node";
/// Returns the metrics that the sampler gives on every GPU. A timeline's own counters are not among them.
std::vector<std::string> metrics_of(SamplerKind sampler);

}  // namespace prof
