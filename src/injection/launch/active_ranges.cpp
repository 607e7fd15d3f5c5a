#include "injection/launch/active_ranges.h"

#include "injection/annotations/nvtx_thread.h"
#include "injection/support/per_thread.h"

namespace prof {

std::optional<ActiveRanges::Range> ActiveRanges::range_here() const {
  if (settings_.nvtx.include.empty())
    return window_.started() ? std::optional(Range{Range::Kind::kProfilerStart, "range"}) : std::nullopt;
  const NvtxView ranges = per_thread<NvtxThread>().view();
  if (const NvtxRange* range = window_.outermost_match(ranges.open, false))
    return Range{Range::Kind::kStarted, range->name};
  if (const NvtxRange* range = window_.outermost_match(ranges.stack, true))
    return Range{Range::Kind::kPushed, range->name};
  return std::nullopt;
}

bool ActiveRanges::is_open(Context& context) {
  const std::lock_guard lock(mutex_);
  return open_.contains(&context);
}

bool ActiveRanges::open(Context& context, const Range& range) {
  const std::lock_guard lock(mutex_);
  return open_.emplace(&context, range).second;
}

bool ActiveRanges::has_ended(const Range& range) const {
  if (!window_.running()) return true;
  if (range.kind == Range::Kind::kProfilerStart) return false;
  const bool pushed = range.kind == Range::Kind::kPushed;
  if (pushed && !settings_.process_wide_stack && range.thread != std::this_thread::get_id()) return false;
  const NvtxView ranges = per_thread<NvtxThread>().view();
  return window_.outermost_match(pushed ? ranges.stack : ranges.open, pushed) == nullptr;
}

bool ActiveRanges::close_ended() {
  const std::lock_guard lock(mutex_);
  return std::erase_if(open_, [&](const auto& entry) {
           if (!has_ended(entry.second)) return false;
           entry.first->range().is_open = false;
           return true;
         }) > 0;
}

}  // namespace prof
