#pragma once

#include <compare>
#include <map>
#include <set>
#include <string>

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
  double waiting_ns = 0;  ///< Results say that the calls wait this long for other ranks, besides `time_ns`.
  MetricColumns metrics;
  std::set<std::string> choices;  ///< These are the algorithms and protocols that NCCL chose.
};

/// What tells one kind of work from another within a report.
struct WorkIdentity {
  std::string family;   ///< This is a kernel's function, or a collective's operation.
  std::string name;     ///< This has the template arguments in short.
  std::string shape;    ///< Only results go by their grid and block.
  std::string traffic;  ///< It reads as "allreduce of 4096 bytes on 8 ranks", or is empty.

  auto operator<=>(const WorkIdentity&) const = default;
};

using FiguresByWork = std::map<WorkIdentity, WorkFigures>;

struct TraceFigures {
  JobSteps job;
  FiguresByWork works;  ///< These are for a step of the average rank.
};

/// Unless `with_arguments` is set, kernels go by their names without template arguments, as in older traces.
TraceFigures figures_of_steps(Store& store, bool with_arguments);
/// Returns the sums over the whole trace, which say nothing of their noise.
FiguresByWork figures_of_trace(Store& store, bool with_arguments);
/// Returns the times for a step of the average rank or, unless `per_step` is set, for one launch of each kernel.
FiguresByWork figures_of_results(Store& store, const PageStyle& style, bool per_step);

}  // namespace prof
