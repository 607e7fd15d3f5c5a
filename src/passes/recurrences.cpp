#include "passes/recurrences.h"

#include <algorithm>

#include "model/limits.h"

namespace prof {

void Recurrences::add(WorkKey work, WorkKey alias) {
  ++launches_;
  if (times_.size() > 2 * limits::kStepLaunches) times_.clear();
  for (const WorkKey key : {work, alias}) {
    auto& [launches, longest_gap] = times_[key];
    if (launches[0] == launches_) continue;
    if (launches[0] > 0) longest_gap = std::max(longest_gap, launches_ - launches[0]);
    launches = {launches_, launches[0], launches[1]};
  }
}

bool Recurrences::is_overtaken(WorkKey work, WorkKey other) const {
  const auto times_of = [&](WorkKey key) { return times_.contains(key) ? times_.at(key) : Times(); };
  const auto [launches, longest_gap] = times_of(work);
  return launches_ - launches[0] > 2 * longest_gap && times_of(other).launches.back() > launches[0];
}

}  // namespace prof
