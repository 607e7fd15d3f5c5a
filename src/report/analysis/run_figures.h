#pragma once

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "report/analysis/presentation.h"
#include "report/steps/job_steps.h"

// These read one report's side of a comparison.
namespace prof {

/// A figure, and how far the variation within its run could have moved it.
struct Noisy {
  double value = 0;
  double noise = 0;
};

struct WorkFigures {
  bool communicates = false;
  double calls = 0;
  Noisy time_ns;
  MetricColumns metrics;
  std::set<std::string> choices;  ///< These are the algorithms and protocols that NCCL chose.
};

/// The key is a name, and then a detail as in WorkChange.
using FiguresByName = std::map<std::string, std::map<std::string, WorkFigures>>;

struct TraceFigures {
  JobSteps job;
  FiguresByName works;  ///< These are for a step of the average rank.
};

/// Unless `with_arguments` is set, kernels go by their names without template arguments, as in older traces.
TraceFigures figures_of_steps(Store& store, bool with_arguments);
/// Returns the sums over the whole trace, which say nothing of their noise.
FiguresByName figures_of_trace(Store& store, bool with_arguments);
/// Returns the times for a step of the average rank or, unless `per_step` is set, for one launch of each kernel.
FiguresByName figures_of_results(Store& store, const PageStyle& style, bool per_step);

}  // namespace prof
