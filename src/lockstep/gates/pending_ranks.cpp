#include "lockstep/gates/pending_ranks.h"

#include <algorithm>
#include <utility>

namespace prof {

PendingRanks::PendingRanks(std::vector<MemberId> ids)
    : ids_(std::move(ids)), removed_(ids_.size()), left_(ids_.size()) {}

bool PendingRanks::remove(MemberId id) {
  size_t at = likely_;
  if (at == ids_.size() || ids_[at] != id)
    at = static_cast<size_t>(std::lower_bound(ids_.begin(), ids_.end(), id) - ids_.begin());
  if (at == ids_.size() || ids_[at] != id || removed_[at]) return false;
  removed_[at] = true;
  likely_ = at + 1;
  --left_;
  while (first_ < ids_.size() && removed_[first_]) ++first_;
  return true;
}

std::vector<MemberId> PendingRanks::list() const {
  std::vector<MemberId> ids;
  for (size_t i = first_; i < ids_.size(); ++i) {
    if (!removed_[i]) ids.push_back(ids_[i]);
  }
  return ids;
}

}  // namespace prof
