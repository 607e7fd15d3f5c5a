#include "lockstep/gates/gate_sequence.h"

#include "model/limits.h"

namespace prof {

bool GateSequence::arrive(MemberId member, uint64_t occurrence, bool on_time) {
  RankProgress& progress = progress_[member];
  if (progress.launches != occurrence) return false;
  lead_ = std::max(lead_, ++progress.launches);
  // A rank that was slow once cannot be told from one that only ever launches after its peer has.
  // It gets one more chance; after that it has to arrive in time by itself.
  if (progress.launches == lead_ && (on_time || progress.timeouts < 2)) progress.ignored = false;
  return true;
}

void GateSequence::forget(MemberId member) {
  if (progress_.erase(member) == 0) return;
  ids_.clear();
  lead_ = 0;
  for (const auto& [other, progress] : progress_) lead_ = std::max(lead_, progress.launches);
}

GateSequence::RankProgress GateSequence::progress_of(MemberId member) const {
  const auto found = progress_.find(member);
  return found != progress_.end() ? found->second : RankProgress();
}

bool GateSequence::awaits(MemberId member, uint64_t occurrence) const {
  const RankProgress progress = progress_of(member);
  return progress.launches <= occurrence && !progress.ignored;
}

void GateSequence::stop_waiting_for(MemberId member, bool timed_out) {
  RankProgress& progress = progress_[member];
  progress.ignored = true;
  if (timed_out) ++progress.timeouts;
}

uint64_t GateSequence::gate_id(uint64_t occurrence, uint64_t& next_id) {
  const auto [entry, added] = ids_.try_emplace(occurrence, next_id);
  const uint64_t id = entry->second;
  if (added) ++next_id;
  if (ids_.size() > limits::kOpenResults) ids_.erase(ids_.begin());
  return id;
}

}  // namespace prof
