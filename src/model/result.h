#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "model/code.h"
#include "model/launch.h"

// This folder holds the data that all parts of `prof` share, such as launches, results, settings and times, and pure
// functions over it. It uses no CUDA header, file or thread. A struct's fields travel in messages and reports, so a new
// one needs a place in protocol/ and in report/store.
namespace prof {

/// This is the `replay_reason` of a capture's results.
inline constexpr const char* kCaptureReplayReason = "a capture never runs a kernel again";

inline constexpr std::string_view kDurationMetric = "gpu__time_duration.sum";

enum class Status : uint8_t { kComplete, kPartial, kTimingOnly, kFailed };

/// How the counters were started and stopped around a kernel.
enum class RangeMode : uint8_t {
  kAuto,  ///< The driver does it at the kernel's own edges, and the launch call blocks.
  kUser,  ///< The agent does it. Nothing blocks, but durations include launch overhead.
};

/// What a result measures. kNode is one kernel node of a CUDA graph.
enum class Workload : uint8_t { kKernel, kNode, kGraph, kRange };

/// Where a process's rank number comes from.
enum class RankSource : uint8_t {
  kLauncher,    ///< The variables of its launcher or its own script give it.
  kNccl,        ///< It is its rank in the NCCL communicator of all ranks.
  kStartOrder,  ///< Neither says, so the processes are counted in the order in which they were started.
  kParent,      ///< The process has started ranks and is none itself, so its number lies beyond theirs.
  kChild,       ///< The process is a rank's child, and has that rank's number.
};

/// This is the reason of a metric that --metric-distribution-groups gave to other ranks, until the report joins them.
inline constexpr std::string_view kLeftToOthers = "no rank that ran the same work collected it";

/// "THROUGHPUT of group N" names the largest of the throughput's parts that metric group N collects.
inline constexpr std::string_view kShareMark = " of group ";

// Reports store these enums by name. The names are in the order of the values.
constexpr std::array<std::string_view, 4> value_names(Status) {
  return {"complete", "partial", "timing-only", "failed"};
}
constexpr std::array<std::string_view, 2> value_names(RangeMode) { return {"auto", "user"}; }
constexpr std::array<std::string_view, 4> value_names(Workload) { return {"kernel", "node", "graph", "range"}; }
constexpr std::array<std::string_view, 5> value_names(RankSource) {
  return {"launcher", "nccl", "start-order", "parent", "child"};
}

template <class Enum>
concept NamedEnum = requires(Enum value) {
  value_names(value);
};

std::string_view name_of(NamedEnum auto value) { return value_names(value).at(static_cast<size_t>(value)); }

struct Metric {
  using Value = std::variant<std::monostate, double, std::string>;

  std::string name;
  std::string unit;
  Value value;
  std::string reason;       ///< This says why there is no value. It is empty if passes are still missing.
  std::optional<int> rank;  ///< With --metric-distribution-groups, this rank collected the value.

  bool measured() const { return !std::holds_alternative<std::monostate>(value); }
  std::optional<double> number() const {
    const double* held = std::get_if<double>(&value);
    return held != nullptr ? std::optional(*held) : std::nullopt;
  }
  std::string why_unmeasured() const { return reason.empty() ? "passes are missing" : reason; }
  bool operator==(const Metric&) const = default;
};

struct Device {
  int index = 0;
  std::string uuid;
  std::string name;
  std::string compute_capability;

  bool operator==(const Device&) const = default;
};

struct Process {
  int rank = 0;
  int pid = 0;
  std::string program;
  std::string host;

  bool operator==(const Process&) const = default;
};

/// Says where a process's rank number comes from. A later one may give the process another number.
struct RankRecord {
  std::string run;
  Process process;
  RankSource source = RankSource::kLauncher;
  std::optional<int> previous;  ///< The process's records so far have this number.
};

/// One pass of a result, and the launch that carried it.
struct PassRecord {
  uint64_t launch = 0;  ///< This counts the process's selected launches, from 0.
  uint32_t pass = 0;
  std::optional<double> duration_ns;

  bool operator==(const PassRecord&) const = default;
};

/// A metric sampled over the time of one launch, which starts at 0.
struct Timeline {
  struct Point {
    double start_ns = 0;
    double duration_ns = 0;
    double value = 0;

    bool operator==(const Point&) const = default;
  };

  std::string metric;
  std::vector<Point> points;

  bool operator==(const Timeline&) const = default;
};

/// How far a result has got with its passes.
struct Progress {
  uint32_t counter_passes = 0;
  uint32_t sampler_passes = 0;  ///< This many of the samplers' passes are done.
  double span_ns = 0;           ///< A sampler's pass took this long and overflowed, so the next one samples less often.
  std::string failed_pass;      ///< This says why a pass of the counters gave nothing.

  bool operator==(const Progress&) const = default;
};

/// Everything measured about one piece of work on one rank. It is sent again, whole, after every pass.
struct Result {
  std::string run;  ///< The run, the process and `sequence` together identify the result, also across reports.
  Process process;
  uint64_t sequence = 0;
  uint32_t revision = 0;  ///< A higher revision replaces a lower one.
  Device device;
  Launch launch;
  std::optional<uint64_t> gate;
  Status status = Status::kPartial;
  std::string replay_mode = "spread";
  RangeMode range_mode = RangeMode::kAuto;
  uint32_t passes_done = 0;
  uint32_t passes_total = 0;
  bool simulated = false;
  std::string note;
  std::vector<PassRecord> pass_records;
  std::vector<Metric> metrics;
  Workload workload = Workload::kKernel;
  std::string replay_reason;  ///< This says why it has that `replay_mode`, unless the user asked for that one.
  std::vector<FunctionCounts> code;
  std::vector<Timeline> timelines;
  /// If this result stands for all launches of its work, this is their number. The report takes it from Coverage.
  std::optional<uint64_t> stands_for;

  // The fields from here on serve only the run, and are not stored in the report.
  uint64_t slot = 0;      ///< Application replay knows the result by this number in every run; see ResumeState.
  uint64_t contents = 0;  ///< For a range, this is a hash of the launches in it, which has to be equal in every pass.
  Progress progress;
  bool time_sliced = false;  ///< The GPU ran another process during its passes.
  bool announced = false;    ///< An earlier revision was complete, so the user has been told of it.

  const Metric* find(std::string_view name) const {
    const auto found = std::ranges::find(metrics, name, &Metric::name);
    return found != metrics.end() ? &*found : nullptr;
  }
  Metric* find(std::string_view name) { return const_cast<Metric*>(std::as_const(*this).find(name)); }
  /// Returns the metric's value if the result has the metric and its value is a number.
  std::optional<double> number(std::string_view name) const {
    const Metric* metric = find(name);
    return metric != nullptr ? metric->number() : std::nullopt;
  }
  bool operator==(const Result&) const = default;
};

/// Says how many launches each of a process's results stands for, when each piece of work gets one result.
/// The counts are totals, so a later message overrides an earlier one.
struct Coverage {
  struct Count {
    uint64_t sequence = 0;  ///< This is the result's Result::sequence.
    uint64_t launches = 0;
  };

  std::string run;
  Process process;
  uint64_t step_launches = 0;  ///< The longest step that the process repeats has this many launches, or it is 0.
  uint64_t launches = 0;       ///< The process has made this many selected launches.
  std::vector<Count> counts;   ///< Only the counts that have changed are sent.
};

}  // namespace prof
