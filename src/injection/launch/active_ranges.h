#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <thread>

#include "filter/window.h"
#include "injection/context/context.h"

namespace prof {

/// For the range modes: which range each context is inside. A span runs from the first launch in a range that
/// --nvtx-include matches or, without that option, after a profiler start, to that range's end. Any thread may use it.
class ActiveRanges {
 public:
  struct Range {
    enum class Kind { kProfilerStart, kPushed, kStarted };

    Kind kind = Kind::kProfilerStart;
    std::string name;
  };

  ActiveRanges(const Settings& settings, const Window& window) : settings_(settings), window_(window) {}

  /// The one that the calling thread is in.
  std::optional<Range> range_here() const;
  bool is_open(Context& context);
  /// False if another thread was quicker.
  bool open(Context& context, const Range& range);
  /// After the calling thread has ended a range or stopped the profiler. True if that has ended a span.
  bool review();

 private:
  struct Span {
    Range::Kind kind;
    std::thread::id thread;
  };

  bool has_ended(const Span& span) const;

  const Settings& settings_;
  const Window& window_;
  std::mutex mutex_;
  std::map<Context*, Span> open_;
};

}  // namespace prof
