#include "injection/nvtx/range_log.h"

#include <utility>

#include "base/thread_id.h"
#include "model/limits.h"

namespace prof {

void RangeLog::open(TraceEvent::Kind kind, uint64_t id, const NvtxRange& range) {
  if (!is_on_) return;
  static thread_local auto thread = static_cast<uint32_t>(thread_id());
  TraceEvent event{kind, thread, range.name.substr(0, limits::kNvtxNameBytes), range.domain};
  const std::lock_guard lock(mutex_);
  if (open_.size() + ended_.size() >= (is_read_ ? limits::kWaitingTraceEvents : limits::kOpenNvtxRanges)) {
    ++dropped_;
    return;
  }
  event.start_ns = to_nanoseconds(Clock::now());
  open_.try_emplace({kind, id}, std::move(event));
}

void RangeLog::close(TraceEvent::Kind kind, uint64_t id) {
  if (!is_on_) return;
  const int64_t now_ns = to_nanoseconds(Clock::now());
  const std::lock_guard lock(mutex_);
  auto range = open_.extract({kind, id});
  if (!range) return;
  range.mapped().duration_ns = now_ns - range.mapped().start_ns;
  ended_.push_back(std::move(range.mapped()));
}

std::vector<TraceEvent> RangeLog::take(bool last) {
  const std::lock_guard lock(mutex_);
  const int64_t now_ns = to_nanoseconds(Clock::now());
  is_read_ = true;
  for (auto& [id, range] : last ? std::exchange(open_, {}) : decltype(open_)()) {
    range.duration_ns = now_ns - range.start_ns;
    ended_.push_back(std::move(range));
  }
  return std::exchange(ended_, {});
}

}  // namespace prof
