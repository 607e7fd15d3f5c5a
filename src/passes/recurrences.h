#pragma once

#include <array>
#include <cstdint>
#include <unordered_map>

#include "model/step_model.h"

namespace prof {

/// Tells when work has stopped recurring while other work goes on, as happens after a warm-up.
class Recurrences {
 public:
  /// Takes a context's next selected launch. `alias` is a second key for it, which may be equal to `work`.
  void add(WorkKey work, WorkKey alias);

  /// Returns true if `work` is long overdue, and `other` has come three times since `work` last did.
  bool is_overtaken(WorkKey work, WorkKey other) const;

 private:
  struct Times {
    std::array<uint64_t, 3> launches{};  ///< These are its latest launches, newest first and counted from 1.
    uint64_t longest_gap = 0;
  };

  uint64_t launches_ = 0;
  std::unordered_map<WorkKey, Times> times_;
};

}  // namespace prof
