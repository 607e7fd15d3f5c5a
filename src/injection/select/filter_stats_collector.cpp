#include "injection/select/filter_stats_collector.h"

#include <utility>

#include "base/text.h"
#include "injection/nvtx/nvtx_ranges.h"
#include "model/limits.h"

namespace prof {

void FilterStatsCollector::note(const KernelName& kernel) {
  if (closed()) return;
  const std::lock_guard lock(mutex_);
  if (name_bytes_ > limits::kCensusNameBytes || !known_kernels_.insert(stable_hash(kernel.mangled)).second) return;
  name_bytes_ += kernel.size_bytes();
  new_kernels_.push_back(kernel);
}

std::optional<FilterStats> FilterStatsCollector::take(bool last) {
  if (closed()) return std::nullopt;
  const std::lock_guard lock(mutex_);
  FilterStats news{.kernels = std::exchange(new_kernels_, {}),
                   .ranges = NvtxRanges::instance().take_seen(),
                   .matched_on_other_thread = other_thread_};
  bool worth_telling = last || !news.kernels.empty() || !news.ranges.empty() ||
                       news.matched_on_other_thread != told_.matched_on_other_thread;
  for (size_t i = 0; i < kHurdles; ++i) {
    news.stopped[i] = stopped_[i] - told_.stopped[i];
    worth_telling = worth_telling || (news.stopped[i] > 0 && told_.stopped[i] == 0);
  }
  if (!worth_telling) return std::nullopt;
  told_.add({.stopped = news.stopped, .matched_on_other_thread = news.matched_on_other_thread});
  return news;
}

}  // namespace prof
