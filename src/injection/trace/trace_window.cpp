#include "injection/trace/trace_window.h"

#include "injection/annotations/nvtx_thread.h"
#include "injection/support/per_thread.h"

namespace prof {

TraceWindow::TraceWindow(const Settings& settings, Instant job_began, Window& marks)
    : marks_(marks),
      time_(settings, job_began),
      nvtx_(settings.nvtx),
      stretches_({to_nanoseconds(time_.begin), to_nanoseconds(time_.end)}) {
  if (marks_.running()) stretches_.open(to_nanoseconds(Instant::min()));
}

void TraceWindow::begin_at(const Settings& settings, Instant start) {
  time_ = TimeWindow(settings, start);
  stretches_ = Stretches({to_nanoseconds(std::max(time_.begin, start)), to_nanoseconds(time_.end)});
  if (marks_.running()) stretches_.open(to_nanoseconds(start));
}

void TraceWindow::follow_marks() {
  const std::lock_guard lock(mutex_);
  const int64_t now_ns = to_nanoseconds(Clock::now());
  marks_.running() ? stretches_.open(now_ns) : stretches_.close(now_ns);
}

bool TraceWindow::admits_instance() const {
  return !marks_.has_filter() || marks_.admits(per_thread<NvtxThread>().view());
}

bool TraceWindow::passes_nvtx() const {
  struct Verdict {
    std::optional<uint64_t> version;
    bool passes = false;
  };
  Verdict& latest = per_thread_and_capture<Verdict>();
  NvtxThread& nvtx = per_thread<NvtxThread>();
  if (const uint64_t version = nvtx.version(); latest.version != version) latest = {version, nvtx_.passes(nvtx.view())};
  return latest.passes;
}

bool TraceWindow::clip(TraceEvent& event) {
  const std::lock_guard lock(mutex_);
  const auto span = stretches_.clip({event.start_ns, event.start_ns + event.duration_ns});
  if (!span) return false;
  event.start_ns = span->begin_ns;
  event.duration_ns = span->end_ns - span->begin_ns;
  return true;
}

bool TraceWindow::was_open(int64_t at_ns) {
  const std::lock_guard lock(mutex_);
  return stretches_.clip({at_ns, at_ns}).has_value();
}

}  // namespace prof
