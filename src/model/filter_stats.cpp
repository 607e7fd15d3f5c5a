#include "model/filter_stats.h"

#include <algorithm>
#include <string_view>
#include <unordered_set>

#include "model/limits.h"

namespace prof {

void FilterStats::add(const FilterStats& more) {
  for (size_t i = 0; i < kRejectReasons; ++i) rejected[i] += more.rejected[i];
  matched_on_other_thread = matched_on_other_thread || more.matched_on_other_thread;

  for (const SeenRange& range : more.ranges) {
    if (ranges.size() >= limits::kFilterStatsRanges) break;
    if (std::ranges::count(ranges, range) == 0) ranges.push_back(range);
  }
  if (more.kernels.empty()) return;
  kernels.reserve(kernels.size() + more.kernels.size());  // This keeps the views below valid.
  std::unordered_set<std::string_view> known;
  size_t bytes = 0;
  for (const KernelName& kernel : kernels) {
    known.insert(kernel.mangled);
    bytes += kernel.size_bytes();
  }
  for (const KernelName& kernel : more.kernels) {
    if (bytes > limits::kFilterStatsNameBytes || !known.insert(kernel.mangled).second) continue;
    kernels.push_back(kernel);
    bytes += kernel.size_bytes();
  }
}

}  // namespace prof
