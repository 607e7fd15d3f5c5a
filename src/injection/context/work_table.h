#pragma once

#include <optional>
#include <unordered_map>

#include "injection/support/mutex.h"
#include "model/result.h"
#include "passes/recurrences.h"
#include "passes/work_model.h"

namespace prof {

/// Tells apart the pieces of work among one context's selected launches. Where each piece gets one result, it also
/// knows which have theirs. Any thread may use it.
class WorkTable {
 public:
  /// Identifies the next launch. `alias` is its key without its position, if the position is part of its signature.
  WorkModel::Identity add(const Traits& traits, std::optional<WorkKey> alias);
  WorkKey token_of(const Traits& traits) const;
  /// True if `work` has stopped recurring while `other` goes on.
  bool is_overtaken(WorkKey work, WorkKey other) const;
  /// Notes that the latest launch has opened a result. If its work is later split, this launch keeps the key.
  void pin(WorkKey work);

  // ---- Where each piece of work gets one result ----

  /// `sequence` is the result's number. One from an earlier run of the program has none.
  void note_result(WorkKey work, std::optional<uint64_t> sequence);
  bool has_result(WorkKey work) const;
  /// Called when a result has turned out to belong to another key.
  void move_result(WorkKey from, WorkKey to);

  /// Called after each gate. It was `idle` if no rank had anything to measure, and `steady` if the step was.
  void note_gate(WorkKey work, bool idle, bool steady);
  /// True if the group has agreed that the work's launches need no more gates.
  bool runs_free(WorkKey work, bool steady) const;

  /// Adds this context's launches, and the counts that have changed since the last call.
  void add_to(Coverage& coverage);

 private:
  struct Claim {
    std::optional<uint64_t> sequence;
    uint64_t reported_launches = 0;
  };
  struct Gates {
    int count = 0;
    bool idle = false;        ///< At the latest gate, no rank had anything to measure.
    bool steady = false;      ///< At the latest gate, the work was part of a steady step.
    bool was_wanted = false;  ///< Some gate was not idle.
  };

  mutable Mutex mutex_{LockLevel::kLeaf};
  WorkModel model_;
  Recurrences recurrences_;
  std::unordered_map<WorkKey, Claim> results_;
  std::unordered_map<WorkKey, Gates> gates_;
};

}  // namespace prof
