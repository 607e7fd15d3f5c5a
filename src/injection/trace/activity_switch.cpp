#include "injection/trace/activity_switch.h"

#include "base/log.h"
#include "injection/cuda/api.h"

namespace prof {
namespace {

constexpr Duration kLinger = 1s;
constexpr std::array kTracedKinds{CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                                  CUPTI_ACTIVITY_KIND_MEMCPY2, CUPTI_ACTIVITY_KIND_MEMSET};

}  // namespace

void ActivitySwitch::turn_on() {
  const std::lock_guard lock(switching_);
  if (is_on_ || is_retired_ || is_capturing()) return;
  for (const auto kind : kTracedKinds) PROF_CALL(cuptiActivityEnable, kind);
  is_on_ = true;
  PROF_DEBUG("The trace's records are on.");
}

bool ActivitySwitch::retire() {
  const std::lock_guard lock(switching_);
  if (is_capturing()) return false;
  is_retired_ = true;
  if (!is_on_.exchange(false) || is_cupti_shared()) return true;
  for (const auto kind : kTracedKinds) PROF_CALL(cuptiActivityDisable, kind);
  return true;
}

bool ActivitySwitch::awaits_records(Instant now) const {
  return lacks_last_record() && now < wanted_at_.load() + kLongestRecordWait;
}

bool ActivitySwitch::is_idle(Instant now) const { return now >= wanted_at_.load() + kLinger && !awaits_records(now); }

void ActivitySwitch::turn_off_if_idle(Instant now) {
  // Where CUPTI is shared, the records stay on, and those outside the window are dropped.
  if (!is_on_ || is_capturing() || is_cupti_shared() || !is_idle(now)) return;
  const std::lock_guard lock(switching_);
  // A launch either sees this and waits for the lock, or has set `wanted_at_` by the time that we look again.
  is_on_ = false;
  if (!is_idle(now)) {
    is_on_ = true;
    return;
  }
  for (const auto kind : kTracedKinds) PROF_CALL(cuptiActivityDisable, kind);
  PROF_DEBUG("The trace's records are off, as nothing has been launched in its window of late.");
}

}  // namespace prof
