#include "lockstep/spread.h"

#include <algorithm>

#include "model/limits.h"

namespace prof {

std::optional<RangeMode> Spread::mode_of(WorkKey work) const {
  const auto found = batch_of_.find(work);
  if (found == batch_of_.end()) return std::nullopt;
  return batches_.at(found->second).mode;
}

bool Spread::fits(WorkKey work, RangeMode mode) const {
  if (!open_ || filled() || open_->mode != mode) return false;
  return open_->first ? !batch_of_.contains(work) : batches_.at(open_->batch).works[taken_] == work;
}

bool Spread::inside_batch(WorkKey work) const {
  const auto found = batch_of_.find(work);
  return found != batch_of_.end() && batches_.at(found->second).works.front() != work;
}

Spread::Outcome Spread::cut(WorkKey work) {
  Outcome outcome;
  const BatchId id = batch_of_.at(work);
  const auto& works = batches_.at(id).works;
  cut_at(id, static_cast<size_t>(std::find(works.begin(), works.end(), work) - works.begin()), outcome);
  return outcome;
}

void Spread::cut_at(BatchId id, size_t position, Outcome& outcome) {
  auto& works = batches_.at(id).works;
  outcome.restarted.assign(works.begin() + static_cast<ptrdiff_t>(position), works.end());
  for (const WorkKey work : outcome.restarted) batch_of_.erase(work);
  works.resize(position);
  if (!works.empty()) return;
  batches_.erase(id);
  outcome.retired = id;
}

Spread::Pass Spread::begin(WorkKey work, RangeMode mode, std::optional<uint32_t> cheap_pass, bool solo) {
  const auto known = batch_of_.find(work);
  Pass pass{.first = known == batch_of_.end()};
  pass.batch = pass.first ? next_id_++ : known->second;
  Batch& batch = batches_[pass.batch];
  if (pass.first) {
    const auto hint = size_hints_.find(work);
    const size_t likely = hint == size_hints_.end() ? batch_limit_ : hint->second;
    batch = {
        .done = std::vector<bool>(passes_), .mode = mode, .capacity = solo || mode == RangeMode::kUser ? 1 : likely};
  }
  const auto first_missing = std::find(batch.done.begin(), batch.done.end(), false) - batch.done.begin();
  pass.index = cheap_pass && !batch.done.at(*cheap_pass) ? *cheap_pass : static_cast<uint32_t>(first_missing);
  pass.launches = pass.first ? batch.capacity : batch.works.size();
  pass.mode = batch.mode;
  open_ = pass;
  taken_ = 0;
  return pass;
}

void Spread::adopt(WorkKey work, RangeMode mode, uint32_t passes_done) {
  Batch batch{.works = {work}, .done = std::vector<bool>(passes_), .mode = mode};
  std::fill_n(batch.done.begin(), std::min(passes_done, passes_), true);
  batches_[batch_of_[work] = next_id_++] = std::move(batch);
}

void Spread::take(WorkKey work) {
  ++taken_;
  const Pass& pass = open_.value();
  if (!pass.first) return;
  batches_.at(pass.batch).works.push_back(work);
  batch_of_[work] = pass.batch;
}

Spread::Outcome Spread::finish() {
  const Pass pass = open_.value();
  open_.reset();
  Outcome outcome;
  cut_at(pass.batch, taken_, outcome);
  if (outcome.retired) return outcome;

  Batch& batch = batches_.at(pass.batch);
  batch.done[pass.index] = true;
  outcome.advanced = batch.works;
  outcome.passes_done = static_cast<uint32_t>(std::count(batch.done.begin(), batch.done.end(), true));
  if (outcome.passes_done < passes_) return outcome;

  if (size_hints_.size() >= limits::kOpenResults) size_hints_.clear();
  if (batch.capacity > 1 && passes_ > 1) size_hints_[batch.works.front()] = batch.works.size();
  for (const WorkKey work : batch.works) batch_of_.erase(work);
  batches_.erase(pass.batch);
  outcome.retired = pass.batch;
  return outcome;
}

Spread::Outcome Spread::discard(bool image_intact) {
  const Pass pass = open_.value();
  open_.reset();
  Outcome outcome;
  if (pass.first || !image_intact) cut_at(pass.batch, 0, outcome);
  return outcome;
}

}  // namespace prof
