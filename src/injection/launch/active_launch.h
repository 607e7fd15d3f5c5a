#pragma once

#include <functional>
#include <memory>

#include "injection/launch/arrival_timer.h"
#include "injection/replay/replay_strategy.h"

namespace prof {

/// Owns all that a launch holds while the driver makes it. It is made in the launch's entry callback, and finished and
/// destroyed in its exit callback, on the same thread. If anything throws, destroying it lets go of everything.
///
/// Most launches hold nothing but their admission to the context. Those get no ActiveLaunch, to stay cheap.
class ActiveLaunch {
 public:
  /// Makes one for a launch that is not selected. `on_success` is called once the driver has accepted the launch.
  ActiveLaunch(Context& context, std::function<void()> on_success)
      : context_(context), on_success_(std::move(on_success)) {}
  /// Makes one for a selected launch.
  ActiveLaunch(Context& context, MeasureSlot::Hold slot, std::unique_ptr<Measurement> measurement)
      : context_(context), slot_(std::move(slot)), measurement_(std::move(measurement)) {}
  ActiveLaunch(const ActiveLaunch&) = delete;
  ActiveLaunch& operator=(const ActiveLaunch&) = delete;
  ~ActiveLaunch() { depart(); }

  /// Waits at the gate's start barrier, if it has one. `finish` then records the arrival and waits at the exit barrier.
  void start_with_peers(ArrivalTimer& timer, ArrivalRecord record, const Release& gate);
  /// Has `finish` take the time since `start` off the policy's budget.
  void charge(ResultPolicy& policy, Instant start) { charge_ = {&policy, start}; }
  /// The last step before the launch is made. A launch that carries no counters is admitted to its context.
  void admit(bool may_call_cuda = true);

  bool is_selected() const { return slot_ != nullptr; }
  bool has(Measurement::Kind kind) const { return measurement_ && measurement_->kind() == kind; }
  void finish(bool succeeded);

 private:
  struct Gate {
    ArrivalTimer& timer;
    ArrivalRecord record;
    Release release;
  };

  void depart();

  Context& context_;
  std::function<void()> on_success_;
  MeasureSlot::Hold slot_;
  std::unique_ptr<Measurement> measurement_;  ///< Null if the launch is only watched, or only keeps in step.
  std::optional<Gate> gate_;
  std::optional<std::pair<ResultPolicy*, Instant>> charge_;
  bool is_admitted_ = false;
};

}  // namespace prof
