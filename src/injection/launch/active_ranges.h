#pragma once

#include <map>
#include <optional>
#include <thread>

#include "filter/window.h"
#include "injection/context/context.h"

namespace prof {

/// Under `range` and `app-range` replay, knows which of the program's ranges each context is inside. A range counts
/// from its first launch. It is one that --nvtx-include matches or, without that option, runs from a profiler start to
/// its stop. Any thread may use this.
class ActiveRanges {
 public:
  struct Range {
    enum class Kind { kProfilerStart, kPushed, kStarted };

    Kind kind = Kind::kProfilerStart;
    std::string name;
    std::thread::id thread = std::this_thread::get_id();
  };

  ActiveRanges(const Settings& settings, const Window& window) : settings_(settings), window_(window) {}

  /// Returns the range that the calling thread is in.
  std::optional<Range> range_here() const;
  bool is_open(Context& context);
  /// Returns false if another thread has opened a range in the context first.
  bool open(Context& context, const Range& range);
  /// Called after the thread has ended an NVTX range or stopped the profiler. Returns true if that closed a range here.
  bool close_ended();

 private:
  bool has_ended(const Range& range) const;

  const Settings& settings_;
  const Window& window_;
  Mutex mutex_{LockLevel::kActiveRanges};
  std::map<Context*, Range> open_;
};

}  // namespace prof
