#include "injection/select/filter_stats_collector.h"

#include <utility>

#include "base/text.h"
#include "injection/annotations/process_state.h"
#include "model/limits.h"

namespace prof {

void FilterStatsCollector::note(const KernelName& kernel) {
  if (closed()) return;
  const std::lock_guard lock(mutex_);
  if (name_bytes_ > limits::kFilterStatsNameBytes || !known_kernels_.insert(stable_hash(kernel.mangled)).second) return;
  name_bytes_ += kernel.size_bytes();
  new_kernels_.push_back(kernel);
}

std::optional<FilterStats> FilterStatsCollector::take(bool last) {
  if (closed()) return std::nullopt;
  const std::lock_guard lock(mutex_);
  FilterStats news{.kernels = std::exchange(new_kernels_, {}),
                   .ranges = process_state().ranges.take_seen(),
                   .matched_on_other_thread = other_thread_};
  bool has_news = last || !news.kernels.empty() || !news.ranges.empty() ||
                  news.matched_on_other_thread != sent_.matched_on_other_thread;
  for (size_t i = 0; i < kRejectReasons; ++i) {
    news.rejected[i] = rejected_[i] - sent_.rejected[i];
    has_news = has_news || (news.rejected[i] > 0 && sent_.rejected[i] == 0);
  }
  if (!has_news) return std::nullopt;
  sent_.add({.rejected = news.rejected, .matched_on_other_thread = news.matched_on_other_thread});
  return news;
}

}  // namespace prof
