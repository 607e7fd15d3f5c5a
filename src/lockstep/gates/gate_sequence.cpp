#include "lockstep/gates/gate_sequence.h"

#include <algorithm>

#include "model/limits.h"

namespace prof {

bool GateSequence::arrive(MemberId member, uint64_t occurrence, bool on_time) {
  RankProgress& standing = standings_[member];
  if (standing.launches != occurrence) return false;
  lead_ = std::max(lead_, ++standing.launches);
  // A rank that was slow once cannot be told from one that only ever launches after its peer has.
  // It gets one more chance; after that it has to arrive in time by itself.
  if (standing.launches == lead_ && (on_time || standing.timeouts < 2)) standing.excused = false;
  return true;
}

void GateSequence::skip(MemberId member, uint64_t launches) {
  lead_ = std::max(lead_, standings_[member].launches += launches);
}

void GateSequence::forget(MemberId member) {
  if (standings_.erase(member) == 0) return;
  ids_.clear();
  lead_ = 0;
  for (const auto& [other, standing] : standings_) lead_ = std::max(lead_, standing.launches);
}

uint64_t GateSequence::launches(MemberId member) const {
  const auto found = standings_.find(member);
  return found != standings_.end() ? found->second.launches : 0;
}

bool GateSequence::awaits(MemberId member, uint64_t occurrence) const {
  const auto found = standings_.find(member);
  return found == standings_.end() || (found->second.launches <= occurrence && !found->second.excused);
}

bool GateSequence::has_timed_out(MemberId member) const {
  const auto found = standings_.find(member);
  return found != standings_.end() && found->second.timeouts > 0;
}

void GateSequence::stop_waiting_for(MemberId member, bool timed_out) {
  RankProgress& standing = standings_[member];
  standing.excused = true;
  if (timed_out) ++standing.timeouts;
}

uint64_t GateSequence::gate_id(uint64_t occurrence, uint64_t& next_id) {
  const auto [entry, added] = ids_.try_emplace(occurrence, next_id);
  const uint64_t id = entry->second;
  if (added) ++next_id;
  if (ids_.size() > limits::kOpenResults) ids_.erase(ids_.begin());
  return id;
}

}  // namespace prof
