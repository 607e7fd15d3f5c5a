#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "model/code.h"
#include "model/launch.h"

namespace prof {

inline constexpr std::string_view kDurationMetric = "gpu__time_duration.sum";

enum class Status : uint8_t { kComplete, kPartial, kTimingOnly, kFailed };

/// How the counters were started and stopped around a kernel.
enum class RangeMode : uint8_t {
  kAuto,  ///< By the driver, at the kernel's own edges. The launch call blocks.
  kUser,  ///< By the agent. Nothing blocks, but durations include launch overhead.
};

/// What a result is about.
enum class Workload : uint8_t { kKernel, kNode, kGraph, kRange };

/// The reason of a metric that --metric-distribution-groups gives to other ranks, until the report joins them.
inline constexpr std::string_view kLeftToOthers = "no rank that ran the same work collected it";

/// Between a throughput's name and a group's number: the largest of the parts that the group collects.
inline constexpr std::string_view kShareMark = " of group ";

std::string_view name_of(Workload workload);
std::optional<Workload> workload_named(std::string_view name);
std::string_view name_of(Status status);
std::string_view name_of(RangeMode mode);
std::optional<Status> status_named(std::string_view name);
std::optional<RangeMode> range_mode_named(std::string_view name);

struct Metric {
  using Value = std::variant<std::monostate, double, std::string>;

  std::string name;
  std::string unit;
  Value value;
  std::string reason;       ///< Why there is no value.
  std::optional<int> rank;  ///< Which rank gave the value, where ranks share the metrics out.

  bool measured() const { return !std::holds_alternative<std::monostate>(value); }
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

/// One of the launches that a result draws on.
struct PassRecord {
  uint64_t launch = 0;  ///< Counts the process's launches that passed the filters, from 0.
  uint32_t pass = 0;
  std::optional<double> duration_ns;

  bool operator==(const PassRecord&) const = default;
};

/// A metric over the time of one launch, which starts at 0.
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

/// Where a result stands among its passes.
struct Progress {
  uint32_t counter_passes = 0;
  uint32_t probes = 0;
  double span_ns = 0;       ///< The length of a probe's pass that overflowed.
  std::string failed_pass;  ///< Why a pass of the counters gave nothing.

  bool operator==(const Progress&) const = default;
};

/// Everything measured about one piece of work on one rank. It is sent again, whole, after every pass.
struct Result {
  std::string run;  ///< With the process and `sequence`, identifies the result across reports.
  Process process;
  uint64_t sequence = 0;
  uint32_t revision = 0;  ///< The highest one wins.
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
  std::vector<PassRecord> samples;
  std::vector<Metric> metrics;
  Workload workload = Workload::kKernel;
  std::string replay_reason;  ///< Why it has that `replay_mode`, unless that is the one that was asked for.
  std::vector<FunctionCounts> code;
  std::vector<Timeline> timelines;
  /// The number of launches of this work, if it got one result for them all. The report fills it in from Coverage.
  std::optional<uint64_t> stands_for;

  // These serve the run, and are not stored.
  uint64_t slot = 0;      ///< See ResumeState.
  uint64_t contents = 0;  ///< Of a range: stands for the launches in its passes so far.
  Progress progress;
  bool time_sliced = false;  ///< The GPU ran another process during its passes.
  bool announced = false;    ///< An earlier revision was complete, so the user has been told of it.

  const Metric* find(std::string_view name) const;
  Metric* find(std::string_view name);
  bool operator==(const Result&) const = default;
};

/// Which launches a process's results stand for, where each piece of work gets one result. The counts only grow
/// or get corrected, so a later message overrides an earlier one.
struct Coverage {
  struct Count {
    uint64_t sequence = 0;  ///< Of the result.
    uint64_t launches = 0;
  };

  std::string run;
  Process process;
  uint64_t step_launches = 0;  ///< The length of the longest step that the process repeats; 0 if it repeats none.
  uint64_t launches = 0;       ///< All that were selected.
  std::vector<Count> counts;   ///< Those that have changed.
};

}  // namespace prof
