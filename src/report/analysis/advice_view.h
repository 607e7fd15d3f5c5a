#pragma once

#include <optional>
#include <string>
#include <vector>

#include "report/analysis/kernel_view.h"

namespace prof {

/// One thing to change. Kernels with the same limit and remedy share one.
struct Suggestion {
  /// A kernel or a collective, as EventName or KernelRow has it.
  struct Work {
    std::string name;
    std::string detail;
  };

  std::string subject;      ///< It reads as "waiting for rank 1", "idle time", or a kernel's name and "and 3 more".
  Advice advice;            ///< Its evidence is about the first of the `works`.
  std::vector<Work> works;  ///< The one with most to gain comes first. Advice on the step as a whole has none.
  double time_ns = 0;       ///< All of that takes this long on the average rank.
  double saving_ns = 0;     ///< The remedy could save up to this much. It is an estimate, and savings do not add up.
};

/// A report's advice, ranked by the time that it could save. Each list leaves out a long tail of small entries.
struct AdviceView {
  WholeTime whole;
  std::vector<Suggestion> ranked;     ///< The greatest saving comes first.
  std::vector<Suggestion> near_peak;  ///< Tuning cannot speed these up. The one with most time comes first.
  std::vector<std::string> remarks;   ///< These say what could not be judged, and how to get it.
};

/// Either argument may be empty, if the report has no trace or no results.
AdviceView view_advice(const JobSteps& job, const KernelView& kernels);
AdviceView view_advice(Store& store);

/// Says what limits a piece of a trace's work: a collective by its times, and a kernel by its sampled counters.
std::optional<Advice> advice_on(const JobSteps& job, const WorkRow& work);

}  // namespace prof
