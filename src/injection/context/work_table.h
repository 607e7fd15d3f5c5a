#pragma once

#include <mutex>
#include <optional>
#include <unordered_map>

#include "model/result.h"
#include "passes/recurrences.h"
#include "passes/work_model.h"

namespace prof {

/// The pieces of work in one context's selected launches and, where each gets one result, which have theirs.
/// Any thread may use it. It takes no other lock while it holds its own.
class WorkTable {
 public:
  /// `alias` is a key that leaves out the launch's position, if that is part of its signature.
  WorkModel::Identity add(const Traits& traits, std::optional<WorkKey> alias);
  WorkKey token_of(const Traits& traits) const;
  bool is_overtaken(WorkKey work, WorkKey other) const;
  /// The latest launch has opened a result.
  void pin(WorkKey work);

  // ---- Where each piece of work gets one result ----

  /// With no `sequence`, the result is from an earlier run of the program.
  void note_result(WorkKey work, std::optional<uint64_t> sequence);
  bool has_result(WorkKey work) const;
  /// The result has turned out to belong to another key.
  void move_result(WorkKey from, WorkKey to);

  /// After each gate. `idle` is the Release's, and `steady` the Place's.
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
    bool idle = false;        ///< The latest was.
    bool steady = false;      ///< At the latest, the work was part of a steady step.
    bool was_wanted = false;  ///< Some gate was not idle.
  };

  mutable std::mutex mutex_;
  WorkModel model_;
  Recurrences recurrences_;
  std::unordered_map<WorkKey, Claim> results_;
  std::unordered_map<WorkKey, Gates> gates_;
};

}  // namespace prof
