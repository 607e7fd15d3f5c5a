#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <unordered_map>
#include <vector>

#include "model/step_model.h"

namespace prof {

/// The features of a launch that are known before it runs, by which WorkModel identifies its work.
struct Traits {
  /// Launches that differ in this are never the same work.
  uint64_t signature = 0;
  /// These may tell launches of one signature apart, or may only count them. The first stands for the unselected kernel
  /// just before the launch, if any. Then come the numbers in NVTX names, and a hash of the scalar arguments.
  std::vector<uint64_t> numbers;
  /// The last number is the arguments' hash, and its first few values are names at once. That is for runs in which one
  /// result stands for all launches of its work, where no later pass would show that a warm-up had other sizes.
  bool trusts_arguments = false;
  uint64_t waits = 0;  ///< The host has waited for the context this many times so far.

  bool follows_unselected() const { return !numbers.empty() && numbers.front() != 0; }
};

/// A set of indices into Traits::numbers, as a bit mask.
using Fields = uint64_t;

/// A kernel's predecessor tells its later launches apart, but is too weak a sign to justify measuring a result again.
inline constexpr Fields kPredecessorField = 1;

/// Returns the fields in which the two differ, except for kPredecessorField.
Fields differing_fields(const Traits& one, const Traits& other);

/// Decides which launches of a context are the same work, and counts them.
///
/// Each of a launch's numbers is either a *counter*, as in `step 17`, or a *name*, as in `layer1`. It is ignored until
/// one of its values recurs. That makes it a name, and from then on each recurring value is part of the launch's token.
/// The StepModel then tells equal tokens apart by their place in the step. A step's number also recurs if it restarts
/// in each epoch, but it has many values, with a wait for the GPU between each two, and so it stays a counter.
class WorkModel {
 public:
  struct Identity {
    WorkKey work = 0;
    std::optional<Place> place;
    /// This launch has shown these numbers to be names. Earlier results of its signature may have mixed their values.
    Fields new_names = 0;
    bool arguments_vary = false;  ///< With `trusts_arguments`, the work holds launches with many different arguments.
  };

  Identity add(const Traits& traits);
  /// Returns the key that a launch with those traits has outside any step. The fields in `fresh` have new values.
  WorkKey token_of(const Traits& traits, Fields fresh = 0) const;
  /// Notes that the latest launch has opened a result; see StepModel::pin.
  void pin(WorkKey work) { steps_.pin(work); }

  uint64_t launches() const { return launches_; }
  /// A launch outside the step is counted only if it is certain which work it was.
  uint64_t launches_of(WorkKey work) const;
  size_t longest_step() const { return steps_.longest_step(); }

 private:
  /// Learns whether one of a signature's numbers is a name or a counter.
  struct Number {
    enum class Kind : uint8_t { kUndecided, kName, kCounter };

    /// Takes the next launch's value. The first `trusted` distinct values are names without having to recur.
    void take(uint64_t value, uint64_t waits, size_t trusted);
    void take_changed(uint64_t waits, size_t trusted);
    bool has_settled() const;
    bool acts_as_counter(bool is_new) const;

    Kind kind = Kind::kUndecided;
    std::vector<uint64_t> values;
    uint64_t latest = 0;
    uint64_t base = 0;         ///< This value of a name keeps the key that all values shared before.
    bool is_fresh = false;     ///< `latest` has neither recurred nor been trusted.
    uint64_t run = 0;          ///< This many launches in a row have had `latest`.
    uint64_t longest_run = 0;  ///< This is the longest run of any earlier value.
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
    uint64_t arguments = 0;  ///< This is set only with Traits::trusts_arguments.
    bool arguments_vary = false;

    /// Returns true if the two would be the same work at one place in the step.
    bool is_like(const Counted& other) const {
      return signature == other.signature && (arguments == other.arguments || (arguments_vary && other.arguments_vary));
    }
  };

  /// Counts the launches in which the step was found, and the like ones before them, for the work at their places.
  void recount(const Place& latest);

  uint64_t launches_ = 0;
  std::unordered_map<uint64_t, std::vector<Number>> numbers_;
  StepModel steps_;
  std::deque<Counted> history_;
  std::unordered_map<WorkKey, Count> counts_;
};

}  // namespace prof
