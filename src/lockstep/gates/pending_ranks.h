#pragma once

#include <vector>

#include "lockstep/gates/groups.h"

namespace prof {

/// Those who have yet to come. It is a set that only shrinks, so that striking off a node's ranks costs next to
/// nothing.
class PendingRanks {
 public:
  PendingRanks() = default;
  /// In ascending order.
  explicit PendingRanks(std::vector<MemberId> ids);

  /// False if the member was not among them.
  bool remove(MemberId id);
  size_t size() const { return left_; }
  bool empty() const { return left_ == 0; }
  std::vector<MemberId> list() const;

  template <class Test>
  bool all_of(Test test) const {
    for (size_t i = first_; i < ids_.size(); ++i) {
      if (!removed_[i] && !test(ids_[i])) return false;
    }
    return true;
  }

 private:
  std::vector<MemberId> ids_;
  std::vector<bool> removed_;
  size_t left_ = 0;
  size_t first_ = 0;   ///< All before it are struck off.
  size_t likely_ = 0;  ///< Follows the last that was.
};

}  // namespace prof
