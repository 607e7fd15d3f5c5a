#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/result.h"
#include "model/samples.h"

// These record when things happened. An agent gives times by its own `prof`'s clock. That `prof` converts them to the
// job's clock, which is the head's count of nanoseconds since 1970.
namespace prof {

/// A report has these notices if its trace lacks work between two launches that it has. The steps page looks for them.
inline constexpr const char* kPausedTraceNotice =
    "The window has left out work between two parts of the trace, from a cudaProfilerStop to the next "
    "cudaProfilerStart. Its time looks idle.";
inline constexpr const char* kFilteredTraceNotice =
    "The filters have left out work between two parts of the trace. Its time looks idle.";

/// Subtracts without undefined behaviour, as the times of a damaged report could overflow.
inline double time_between(int64_t from_ns, int64_t to_ns) {
  return static_cast<double>(static_cast<int64_t>(static_cast<uint64_t>(to_ns) - static_cast<uint64_t>(from_ns)));
}

/// The times at which one rank reached and left one gate.
struct ArrivalRecord {
  /// `after` has this value if `prof` has delayed the rank since it last released it together with others.
  static constexpr int64_t kDisturbed = -1;

  std::string run;
  int64_t release_id = 0;  ///< The id is equal on all ranks that the gate released together.
  Process process;
  std::string device_uuid;
  std::string kernel;
  std::optional<uint64_t> gate;    ///< This is Result::gate of the result that the launch belongs to.
  int64_t after = 0;               ///< This is the rank's previous `release_id`, or 0 before its first.
  int64_t called_ns = 0;           ///< It made the launch call at this time, less the delay that `prof` has caused.
  int64_t ready_ns = 0;            ///< Its GPU had also finished all earlier work at this time, less that delay.
  int64_t started_ns = 0;          ///< The launch went ahead at this time.
  bool had_start_barrier = false;  ///< It went ahead from a start barrier, at the same instant as the others.
  int64_t clock_error_ns = 0;
};

/// A stream or a thread in a trace.
struct Track {
  enum class Kind : uint8_t { kStream, kThread };

  Kind kind = Kind::kStream;
  uint32_t number = 0;
  std::string name;
  std::optional<uint32_t> device;
  std::optional<uint32_t> context;
  std::string context_name;
  std::string device_uuid;  ///< A stream's GPU has this UUID. It is empty if that is not known.

  bool operator==(const Track&) const = default;
};

/// The NVTX ranges in which some traced work was launched. A graph's node has those of the graph's launch, and then
/// those of its own capture.
struct LaunchRanges {
  uint64_t id = 0;               ///< This is a hash of the ranges, so it is equal in all processes.
  std::vector<NvtxRange> stack;  ///< These are the push/pop ranges of all domains, outermost first.
  std::vector<NvtxRange> open;   ///< These are the open start/end ranges, oldest first.
};

/// Returns the id that a traced kernel has in TraceEvent::symbol.
inline uint64_t symbol_id(std::string_view mangled) { return std::max<uint64_t>(stable_hash(mangled), 1); }

struct TraceEvent {
  enum class Kind : uint8_t { kKernel, kCopy, kFill, kPushPop, kStartEnd };

  Kind kind = Kind::kKernel;
  uint32_t track = 0;  ///< This is the number of its stream or, for an NVTX range, of its thread.
  std::string name;    ///< A kernel's name has its template arguments in short, as `short_kernel_name` gives them.
  std::string detail;  ///< This is a kernel's shape or NCCL operation, or a range's domain.
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  std::optional<uint64_t> bytes;
  // Ranges lack the rest, and so do all events of a report before format 7.
  /// The host entered the call that launched it this long before `start_ns`. For a graph's node, that call is the
  /// graph's launch.
  std::optional<int64_t> queued_ns;
  uint64_t symbol = 0;          ///< This is the `symbol_id` of a kernel, by which its full names are found, or 0.
  uint64_t ranges = 0;          ///< This is the id of its LaunchRanges, or 0 if it was launched in no range.
  std::vector<NcclCall> calls;  ///< A kernel serves these NCCL calls.

  Track::Kind track_kind() const { return kind >= Kind::kPushPop ? Track::Kind::kThread : Track::Kind::kStream; }
};

constexpr std::array<std::string_view, 2> value_names(Track::Kind) { return {"stream", "thread"}; }
constexpr std::array<std::string_view, 5> value_names(TraceEvent::Kind) {
  return {"kernel", "copy", "fill", "push-pop", "start-end"};
}

/// Some of a process's events, with the tracks that are new or have been renamed, and the kernels and ranges that no
/// earlier part has named.
struct TracePart {
  std::string run;
  Process process;
  bool simulated = false;
  uint64_t first = 0;  ///< The process has sent this many events before these.
  std::vector<Track> tracks;
  std::vector<TraceEvent> events;
  std::vector<KernelName> kernels;
  std::vector<LaunchRanges> ranges;
  std::vector<GpuSamples> samples;
};

}  // namespace prof
