#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <unordered_map>
#include <vector>

#include "model/step_model.h"

namespace prof {

/// What can be seen of a launch before it runs.
struct Traits {
  /// Launches that differ in this are never the same work.
  uint64_t signature = 0;
  /// Values that may tell launches of one signature apart, or may only count them: the numbers in NVTX names, and a
  /// hash of the scalar arguments. The first is the unselected kernel just before the launch, if any.
  std::vector<uint64_t> numbers;
  /// The last number is that of the arguments, and a result will stand for all launches of its work. No later pass then
  /// shows that a warm-up had other sizes, so the first few values are names from the start.
  bool trusts_arguments = false;
  uint64_t waits = 0;  ///< How often the host has waited for the context so far.

  bool follows_unselected() const { return !numbers.empty() && numbers.front() != 0; }
};

/// A set of indices into Traits::numbers.
using Fields = uint64_t;

/// A kernel's predecessor tells its later launches apart, but is too weak a sign to measure a result again for.
inline constexpr Fields kPredecessorField = 1;

/// The fields in which they differ, but for kPredecessorField.
Fields differing_fields(const Traits& one, const Traits& other);

/// Decides which launches of a context are the same work, and counts them.
///
/// A number is taken for a counter, as in `step 17`, until one of its values comes round again, as in `layer1`. From
/// then on each value that comes round is part of the launch's token. The StepModel then tells equal tokens apart by
/// their place in the step. A step's number that restarts in each epoch is known by its many values, with a wait for
/// the GPU between each two, and stays a counter.
class WorkModel {
 public:
  struct Identity {
    WorkKey work = 0;
    std::optional<Place> place;
    /// The numbers that this launch has shown to be names. Results of its signature may have mixed their values.
    Fields new_names = 0;
    bool arguments_vary = false;  ///< With `trusts_arguments`: the work holds launches with many different ones.
  };

  Identity add(const Traits& traits);
  /// The key, outside any step, of a launch with those traits. `fresh` are the fields whose values are new.
  WorkKey token_of(const Traits& traits, Fields fresh = 0) const;
  /// The latest launch has opened a result.
  void pin(WorkKey work) { steps_.pin(work); }

  uint64_t launches() const { return launches_; }
  /// Launches outside the step are counted only where it is certain which work they were.
  uint64_t launches_of(WorkKey work) const;
  size_t longest_step() const { return steps_.longest_step(); }

 private:
  struct Number {
    enum class Kind : uint8_t { kUndecided, kName, kCounter };

    /// The first `trusted` values are names at once.
    void take(uint64_t value, uint64_t waits, size_t trusted);

    Kind kind = Kind::kUndecided;
    std::vector<uint64_t> values;
    uint64_t latest = 0;
    uint64_t base = 0;         ///< Of a name: the value that keeps the key which all had before.
    bool is_fresh = false;     ///< `latest` has not come round.
    uint64_t run = 0;          ///< The launches in a row that have had `latest`.
    uint64_t longest_run = 0;  ///< Of any earlier value.
    uint64_t waits_at_change = 0;
    bool is_paced = true;  ///< The host has waited for the GPU before each change of value.
  };
  struct Count {
    uint64_t in_step = 0;
    uint64_t outside = 0;
  };
  struct Counted {
    uint64_t signature = 0;
    WorkKey work = 0;
    bool in_step = false;
    bool counts = true;
    uint64_t arguments = 0;  ///< With Traits::trusts_arguments.
    bool arguments_vary = false;

    /// Whether the two would be the same work at one place in the step.
    bool is_like(const Counted& other) const {
      return signature == other.signature && (arguments == other.arguments || (arguments_vary && other.arguments_vary));
    }
  };

  /// Gives the launches in which the step was found, and the like ones before them, to the works at their places.
  void recount(const Place& latest);

  uint64_t launches_ = 0;
  std::unordered_map<uint64_t, std::vector<Number>> numbers_;
  StepModel steps_;
  std::deque<Counted> history_;
  std::unordered_map<WorkKey, Count> counts_;
};

}  // namespace prof
