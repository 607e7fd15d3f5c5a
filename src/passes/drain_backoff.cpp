#include "passes/drain_backoff.h"

#include "model/limits.h"

namespace prof {
namespace {

constexpr Duration kFirstWait = std::chrono::seconds(2);
constexpr Duration kBriefWait = std::chrono::milliseconds(20);

}  // namespace

Duration DrainBackoff::timeout(WorkKey work, Instant now) const {
  const auto found = failures_.find(work);
  const Failure own = found != failures_.end() ? found->second : Failure{};
  if (now < std::max(own.brief_until, last_failure_.brief_until)) return kBriefWait;
  return std::min(longest_, std::max({kFirstWait, own.next_wait, last_failure_.next_wait}));
}

void DrainBackoff::failed(WorkKey work, Duration waited, Instant now) {
  if (waited <= kBriefWait) return;
  if (failures_.size() >= limits::kOpenResults) failures_.clear();
  const Duration next = std::min(2 * waited, longest_);
  last_failure_ = failures_[work] = {next, now + 2 * std::max(next, 2 * kFirstWait)};
}

}  // namespace prof
