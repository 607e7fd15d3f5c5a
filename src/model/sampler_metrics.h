#pragma once

#include <string>
#include <string_view>
#include <vector>

// The metrics that do not come from the counters' passes, but from a probe with a pass of its own.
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

SamplerKind probe_for(std::string_view metric);
inline bool is_probe_metric(std::string_view metric) { return probe_for(metric) != SamplerKind::kNone; }
/// It is counted by code that CUPTI puts into the kernel, as some of the counters' metrics are too.
bool needs_patching(std::string_view metric);
inline constexpr const char* kNoPatchedGraphs = "CUPTI cannot count the instructions of a CUDA graph but by node";
/// All that the probe gives on any GPU, but for the counters of a timeline.
std::vector<std::string> metrics_of(SamplerKind probe);

}  // namespace prof
