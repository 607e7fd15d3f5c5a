#pragma once

#include <string>
#include <string_view>
#include <vector>

// The metrics that do not come from the counters' passes, but from a probe with a pass of its own.
namespace prof {

inline constexpr std::string_view kTimelinePrefix = "pmsampling:";
inline constexpr std::string_view kStallPrefix = "smsp__pcsamp_warps_issue_stalled_";
inline constexpr std::string_view kNotIssued = "_not_issued";

inline const std::string kSampleCountMetric = "smsp__pcsamp_sample_count";
inline const std::string kSampleIntervalMetric = "smsp__pcsamp_interval_cycles";
inline const std::string kDroppedSamplesMetric = "smsp__pcsamp_samples_data_dropped";
inline const std::string kStraySamplesMetric = "smsp__pcsamp_samples_unattributed";
inline const std::string kExecutedMetric = "inst_executed";
inline const std::string kThreadsExecutedMetric = "thread_inst_executed";
inline const std::string kTimelineIntervalMetric = "profiler__pmsampler_interval_time";
inline const std::string kTimelineBufferMetric = "profiler__pmsampler_buffer_size_bytes";
inline const std::string kTimelinePassesMetric = "profiler__pmsampler_pass_groups";

enum class ProbeKind : uint8_t { kNone, kWarpSampling, kTimeline, kInstructionCounts };

ProbeKind probe_for(std::string_view metric);
inline bool is_probe_metric(std::string_view metric) { return probe_for(metric) != ProbeKind::kNone; }
/// It is counted by code that CUPTI puts into the kernel, as some of the counters' metrics are too.
bool needs_patching(std::string_view metric);
inline constexpr const char* kNoPatchedGraphs = "CUPTI cannot count the instructions of a CUDA graph but by node";
/// All that the probe gives on any GPU, but for the counters of a timeline.
std::vector<std::string> metrics_of(ProbeKind probe);

}  // namespace prof
