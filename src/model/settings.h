#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/launch.h"
#include "model/sampler_metrics.h"

namespace prof {

/// This names the local socket of the `prof` that started the process.
inline constexpr const char* kSocketVariable = "PROF_SOCKET";
/// This holds the job's secret. It is hidden from the program, which may log its environment.
inline constexpr const char* kSecretVariable = "PROF_SECRET";
/// This reserves a slot in the environment, which injection/nccl/launch_blocking.h explains.
inline constexpr const char* kNcclSlotVariable = "PROF_NCCL_SLOT";
/// This is set under --trace and --top, because the program may use NVTX before the agent has its settings.
inline constexpr const char* kTraceVariable = "PROF_TRACE";
/// It has this value if counters are sampled beside the trace or follow it, for which the agent needs CUPTI to itself.
inline constexpr const char* kSampledTrace = "sampled";

/// --filter-mode: which launches -s and -c count separately.
enum class FilterMode : uint8_t { kGlobal, kPerGpu, kPerLaunchConfig };

enum class ReplayMode : uint8_t { kAuto, kSpread, kKernel, kApplication, kRange, kAppRange };
enum class AppMatch : uint8_t { kGrid, kName, kAll };
enum class AppPairing : uint8_t { kBalanced, kStrict, kRelaxed };

/// Says who has asked a job on standby for a capture: `prof --capture`, or the program by cudaProfilerStart.
enum class CaptureOrigin : uint8_t { kNone, kCommand, kProgram };

/// Returns the name that --replay-mode has for it.
inline const char* name_of(ReplayMode mode) {
  constexpr std::array kNames{"auto", "spread", "kernel", "application", "range", "app-range"};
  return kNames.at(static_cast<size_t>(mode));
}

/// The expressions of a pair of options such as --nvtx-include and --nvtx-exclude, as typed.
struct Expressions {
  std::vector<std::string> include;
  std::vector<std::string> exclude;

  bool empty() const { return include.empty() && exclude.empty(); }
  bool operator==(const Expressions&) const = default;
};

/// The options --warp-sampling-* and --pm-sampling-*. An interval that is not given adapts to the kernel.
struct Sampling {
  std::optional<uint32_t> warp_interval;  ///< N stands for 2^(5 + N) cycles.
  uint64_t warp_buffer_bytes = uint64_t{256} << 20;
  std::optional<uint64_t> pm_interval_ns;
  uint64_t pm_buffer_bytes = uint64_t{256} << 20;
  uint32_t pm_most_passes = 0;  ///< 0 allows any number.

  bool operator==(const Sampling&) const = default;
};

/// What an agent is to do. All `prof`s of a job have to agree on it, apart from `devices`.
/// Filters are kept as typed, and empty ones select everything.
struct Settings {
  std::string kernel_name;
  std::string kernel_id;
  NameBase name_base = NameBase::kFunction;
  std::string ranks;
  std::string devices;

  Expressions nvtx;
  Expressions lockstep_nvtx;
  bool process_wide_stack = false;
  std::string range_filter;
  bool profile_from_start = true;
  bool ignore_start_stop = false;
  double delay_s = 0;                ///< The window opens this long after the job's start.
  std::optional<double> duration_s;  ///< It closes this long after that.

  bool native_stack = false;
  bool python_stack = false;
  Expressions native;
  Expressions python;

  uint64_t skip_before_match = 0;
  uint64_t launch_skip = 0;
  std::optional<uint64_t> launch_count;
  FilterMode filter_mode = FilterMode::kGlobal;

  std::vector<std::string> section_metrics;  ///< A chip that lacks one of these leaves it out.
  std::vector<std::string> named_metrics;    ///< These come from --metrics, so one that the chip lacks reads n/a.
  int metric_groups = 1;
  Sampling sampling;

  ReplayMode replay = ReplayMode::kAuto;
  std::string spread_because;        ///< This says why `replay` is kSpread if the user asked for another mode.
  std::optional<bool> flush_caches;  ///< Unless it is given, only kernel replay flushes.
  bool whole_graphs = false;
  AppMatch app_match = AppMatch::kGrid;
  AppPairing app_pairing = AppPairing::kBalanced;

  bool lockstep = false;
  bool kill = false;
  double lockstep_timeout_s = 60;
  double communicator_timeout_s = 120;

  std::vector<std::string> collectives;  ///< The names are those of operation_names() in model/traffic.h.
  uint64_t collective_min_bytes = 0;
  bool trace = false;
  /// If results take several passes, each piece of work gets just one, and its later launches are not held.
  bool once_per_work = false;
  /// If this is set, the job is traced until its steps have settled, and only so many pieces of work get a result.
  uint32_t top = 0;
  std::optional<double> top_time_limit_s;  ///< The steps get this long to settle.

  /// If the job has this name, it is on standby. Only the timeouts above then apply, and each capture brings settings.
  std::string standby;
  bool captures_on_request = false;  ///< On standby, each cudaProfilerStart begins a capture.
  CaptureOrigin capture = CaptureOrigin::kNone;

  bool is_standby() const { return !standby.empty(); }
  bool is_capture() const { return capture != CaptureOrigin::kNone; }
  bool is_app_replay() const { return replay == ReplayMode::kApplication || replay == ReplayMode::kAppRange; }
  std::vector<std::string> all_metrics() const {
    std::vector<std::string> names = section_metrics;
    names.insert(names.end(), named_metrics.begin(), named_metrics.end());
    return names;
  }
  bool wants(SamplerKind sampler) const {
    const auto is_its = [&](const std::string& metric) { return sampler_for(metric) == sampler; };
    return std::ranges::any_of(section_metrics, is_its) || std::ranges::any_of(named_metrics, is_its);
  }
  bool samples_trace() const { return trace && wants(SamplerKind::kTimeline); }
  bool wants_code() const { return wants(SamplerKind::kWarpSampling) || wants(SamplerKind::kInstructionCounts); }
  bool by_range() const { return replay == ReplayMode::kRange || replay == ReplayMode::kAppRange; }
  bool operator==(const Settings&) const = default;
};

}  // namespace prof
