#include "injection/context/work_table.h"

#include <algorithm>
#include <utility>

#include "model/limits.h"

namespace prof {
namespace {

/// The verdict on late ranks needs this many arrivals, even where kernel replay completes a result at the first.
constexpr int kLeastGates = 10;

}  // namespace

WorkModel::Identity WorkTable::add(const Traits& traits, std::optional<WorkKey> alias) {
  const std::lock_guard lock(mutex_);
  WorkModel::Identity identity = model_.add(traits);
  recurrences_.add(identity.work, alias.value_or(identity.work));
  return identity;
}

WorkKey WorkTable::token_of(const Traits& traits) const {
  const std::lock_guard lock(mutex_);
  return model_.token_of(traits);
}

bool WorkTable::is_overtaken(WorkKey work, WorkKey other) const {
  const std::lock_guard lock(mutex_);
  return recurrences_.is_overtaken(work, other);
}

void WorkTable::pin(WorkKey work) {
  const std::lock_guard lock(mutex_);
  model_.pin(work);
}

void WorkTable::note_result(WorkKey work, std::optional<uint64_t> sequence) {
  const std::lock_guard lock(mutex_);
  results_[work] = {sequence};
}

bool WorkTable::has_result(WorkKey work) const {
  const std::lock_guard lock(mutex_);
  return results_.contains(work);
}

void WorkTable::move_result(WorkKey from, WorkKey to) {
  const std::lock_guard lock(mutex_);
  if (auto claim = results_.extract(from)) results_[to] = claim.mapped();
  gates_.erase(from);
  gates_.erase(to);
}

void WorkTable::note_gate(WorkKey work, bool idle, bool steady) {
  const std::lock_guard lock(mutex_);
  if (gates_.size() > 4 * limits::kStepLaunches) gates_.clear();
  Gates& gates = gates_[work];
  gates = {std::min(gates.count + 1, kLeastGates), idle, steady, gates.was_wanted || !idle};
}

bool WorkTable::runs_free(WorkKey work, bool steady) const {
  const std::lock_guard lock(mutex_);
  const auto gates = gates_.find(work);
  if (gates == gates_.end() || !gates->second.idle) return false;
  // Work that was passed over during start-up is wanted once it turns out to be part of the step.
  if (steady && !gates->second.steady) return false;
  return gates->second.count == kLeastGates || !gates->second.was_wanted;
}

void WorkTable::add_to(Coverage& coverage) {
  const std::lock_guard lock(mutex_);
  coverage.launches += model_.launches();
  coverage.step_launches = std::max<uint64_t>(coverage.step_launches, model_.longest_step());
  for (auto& [work, claim] : results_) {
    const uint64_t launches = std::max<uint64_t>(model_.launches_of(work), 1);
    if (claim.sequence && std::exchange(claim.reported_launches, launches) != launches)
      coverage.counts.push_back({*claim.sequence, launches});
  }
}

}  // namespace prof
