#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "model/result.h"

// When things happened. An agent gives times by its `prof`'s clock, which turns them into the job's: nanoseconds
// since 1970, as the head counts them.
namespace prof {

/// It wraps where a damaged report would make it overflow.
inline double time_between(int64_t from_ns, int64_t to_ns) {
  return static_cast<double>(static_cast<int64_t>(static_cast<uint64_t>(to_ns) - static_cast<uint64_t>(from_ns)));
}

/// One rank's way through one gate.
struct ArrivalRecord {
  /// In `after`: `prof` has held the rank up since it last let it go together with others.
  static constexpr int64_t kDisturbed = -1;

  std::string run;
  int64_t release_id = 0;  ///< Equal on all ranks that the gate released together.
  Process process;
  std::string device_uuid;
  std::string kernel;
  std::optional<uint64_t> gate;  ///< Of the result that the launch belongs to.
  int64_t after = 0;             ///< The meeting that the rank left last; 0 before its first.
  int64_t called_ns = 0;         ///< When it made the launch, less the delay that `prof` has caused since then.
  int64_t ready_ns = 0;          ///< The same, and its GPU's earlier work had ended.
  int64_t started_ns = 0;        ///< When the launch went ahead.
  bool lined_up = false;         ///< At an instant that the ranks had agreed on.
  int64_t clock_error_ns = 0;
};

/// A stream or a thread.
struct Track {
  enum class Kind : uint8_t { kStream, kThread };

  Kind kind = Kind::kStream;
  uint32_t number = 0;
  std::string name;
  std::optional<uint32_t> device;
  std::optional<uint32_t> context;
  std::string context_name;

  bool operator==(const Track&) const = default;
};

struct TraceEvent {
  enum class Kind : uint8_t { kKernel, kCopy, kFill, kPushPop, kStartEnd };

  Kind kind = Kind::kKernel;
  uint32_t track = 0;  ///< The number of its stream or, for a range, its thread.
  std::string name;
  std::string detail;  ///< A kernel's shape or NCCL operation; a range's domain.
  int64_t start_ns = 0;
  int64_t duration_ns = 0;
  std::optional<uint64_t> bytes;

  Track::Kind track_kind() const { return kind >= Kind::kPushPop ? Track::Kind::kThread : Track::Kind::kStream; }
};

inline constexpr std::array<std::string_view, 2> kTrackKinds{"stream", "thread"};
inline constexpr std::array<std::string_view, 5> kEventKinds{"kernel", "copy", "fill", "push-pop", "start-end"};
inline std::string_view name_of(Track::Kind kind) { return kTrackKinds.at(static_cast<size_t>(kind)); }
inline std::string_view name_of(TraceEvent::Kind kind) { return kEventKinds.at(static_cast<size_t>(kind)); }

/// Some of a process's events, with the tracks that are new or have been renamed.
struct TracePart {
  std::string run;
  Process process;
  bool simulated = false;
  uint64_t first = 0;  ///< Counts the process's events.
  std::vector<Track> tracks;
  std::vector<TraceEvent> events;
};

}  // namespace prof
