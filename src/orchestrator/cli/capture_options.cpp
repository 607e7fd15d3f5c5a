#include <fmt/format.h>

#include "model/result.h"
#include "orchestrator/cli/bindings.h"

namespace prof {
namespace {

/// A command's capture that has no end of its own gets one of these. Counters mostly finish well before theirs.
constexpr double kTraceDurationS = 5;
constexpr double kLongestDurationS = 60;

}  // namespace

void refuse_unsafe_in_capture(Arguments& arguments) {
  const auto refuse = [&](const char* name, const char* value, const char* why) {
    if (const auto use = arguments.last(name); use && use->value == value)
      use->refuse(fmt::format("A capture takes no {} {}: {}.", name, value, why));
  };
  refuse("--kill", "yes", "it never ends the job");
  for (const char* mode : {"application", "app-range"})
    refuse("--replay-mode", mode, "that would start the job again. The default spreads the passes over its steps");
  refuse("--replay-mode", "kernel",
         "saving and restoring the job's memory could run it out of memory. The default spreads the passes over its "
         "steps");
  refuse("--cache-control", "all", "flushing borrows device memory, which the job may need");
}

void settle_capture(Options& options) {
  Settings& settings = options.settings;
  if (settings.replay == ReplayMode::kAuto) {
    settings.replay = ReplayMode::kSpread;
    settings.spread_because = kCaptureReplayReason;
  }
  if (settings.capture == CaptureOrigin::kProgram) {
    settings.profile_from_start = true;  // The capture itself begins at cudaProfilerStart.
  } else if (!settings.duration_s && settings.top == 0) {
    settings.duration_s = settings.trace && settings.profile_from_start ? kTraceDurationS : kLongestDurationS;
  }
}

}  // namespace prof
