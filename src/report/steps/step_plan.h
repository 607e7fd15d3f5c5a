#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "report/steps/timeline.h"

namespace prof {

/// What had to be equal for a sequence of launches to count as repeated. Each is tried if the one before finds no step.
enum class Likeness : uint8_t { kShapes, kNames, kCollectives, kNoStep };

struct StepSpan {
  int64_t start_ns = 0;
  int64_t end_ns = 0;  ///< The next step starts at this time.
  uint64_t lap = 0;    ///< This many laps came before. It skips one where the job left its loop.
};

/// Kernels are the same piece of work if they and the launches before them on their stream are equal, as in StepModel.
/// Collectives, copies and fills are the same if they are equal themselves.
struct PieceOfWork {
  uint64_t key = 0;   ///< It is equal on all ranks that do this work.
  uint32_t name = 0;  ///< This indexes GpuTimeline::names.
  bool shape_varies = false;
};

struct StepPlan {
  /// Each step takes memory, and further ones tell nothing new.
  static constexpr size_t kMostSteps = 100000;
  /// A timeline with no step is cut into this many slices of time.
  static constexpr int kSlices = 8;

  Likeness likeness = Likeness::kNoStep;
  /// These are the steady steps. The last lap is not among them, as no next one ends it. With kNoStep, they are a few
  /// slices of time.
  std::vector<StepSpan> steps;
  std::vector<PieceOfWork> works;
  uint32_t places = 0;

  double steady_ns() const {
    double sum_ns = 0;
    for (const StepSpan& step : steps) sum_ns += static_cast<double>(step.end_ns - step.start_ns);
    return sum_ns;
  }
};

/// Finds the steps of a timeline with no annotation, and gives each of its events a `work` and a `place`.
///
/// Only the order of launches within a stream is the same in each step, so each stream's sequence is found by itself.
/// The stream with the most kernels sets the bounds of the steps.
StepPlan find_steps(GpuTimeline& timeline);

/// Drops the steps in which cudaProfilerStop paused the trace. A report does not say when that was, so such a step is
/// recognised by being far longer than the others.
void drop_paused_steps(StepPlan& plan);

/// Calls `visit(event, step)` for each event that starts in a steady step, by their start. `step` indexes `plan.steps`.
template <class Visit>
void for_each_in_steps(const GpuTimeline& timeline, const StepPlan& plan, Visit visit) {
  auto event = timeline.events.begin();
  for (size_t step = 0; step < plan.steps.size(); ++step) {
    for (; event != timeline.events.end() && event->start_ns < plan.steps[step].end_ns; ++event) {
      if (event->start_ns >= plan.steps[step].start_ns) visit(*event, step);
    }
  }
}

}  // namespace prof
