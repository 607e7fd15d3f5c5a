#include "filter/quota.h"

#include "model/limits.h"

namespace prof {

uint64_t& Tally::operator[](uint64_t key) {
  return counts_.size() < limits::kCountedShapes || counts_.contains(key) ? counts_[key] : overflow_;
}

Quota::Scope Quota::scope_of(const Launch& launch, int device) const {
  if (mode_ == FilterMode::kPerLaunchConfig) return launch.shape();
  return mode_ == FilterMode::kPerGpu ? static_cast<Scope>(device) : 0;
}

bool Quota::skips(Scope scope) { return skip_ > 0 && skipped_[scope]++ < skip_; }

bool Quota::take(Scope scope) {
  if (exhausted(scope)) return false;
  if (count_) ++taken_[scope];
  return true;
}

}  // namespace prof
