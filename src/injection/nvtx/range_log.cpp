#include "injection/nvtx/range_log.h"

#include <pthread.h>
#include <unistd.h>

#include <utility>

#include "base/clock.h"
#include "base/thread_id.h"
#include "launcher/launcher.h"
#include "model/limits.h"
#include "model/settings.h"

namespace prof {

RangeLog::RangeLog() {
  // A forked worker goes on using NVTX, and must not inherit a held lock.
  pthread_atfork([] { instance()->mutex_.unchecked().lock(); }, [] { instance()->mutex_.unchecked().unlock(); },
                 [] {
                   instance()->forked_ = true;
                   instance()->mutex_.unchecked().unlock();
                 });
}

RangeLog* RangeLog::instance() {
  static RangeLog* const log = process_variable(kTraceVariable) ? new RangeLog() : nullptr;
  return log;
}

RangeLog::Id RangeLog::open(TraceEvent::Kind kind, const NvtxRange& range) {
  if (forked_) return 0;
  static thread_local auto thread = static_cast<uint32_t>(thread_id());
  TraceEvent event{kind, thread, range.name.substr(0, limits::kNvtxNameBytes), range.domain};
  const std::lock_guard lock(mutex_);
  if (open_.size() + ended_.size() >= (is_read_ ? limits::kWaitingTraceEvents : limits::kOpenNvtxRanges)) {
    ++dropped_;
    return 0;
  }
  event.start_ns = to_nanoseconds(Clock::now());
  open_.emplace_hint(open_.end(), ++last_id_, std::move(event));
  return last_id_;
}

void RangeLog::close(Id id) {
  const int64_t now_ns = to_nanoseconds(Clock::now());
  const std::lock_guard lock(mutex_);
  auto range = open_.extract(id);
  if (!range) return;
  range.mapped().duration_ns = now_ns - range.mapped().start_ns;
  ended_.push_back(std::move(range.mapped()));
}

void RangeLog::start(uint64_t handle, const NvtxRange& range) {
  const Id id = open(TraceEvent::Kind::kStartEnd, range);
  const std::lock_guard lock(mutex_);
  if (id != 0) started_[handle] = id;
}

void RangeLog::end(uint64_t handle) {
  std::unique_lock lock(mutex_);
  const auto range = started_.extract(handle);
  lock.unlock();
  if (range) close(range.mapped());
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
