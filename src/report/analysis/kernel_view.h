#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "metrics/advice.h"
#include "metrics/roofline.h"
#include "report/analysis/collective_view.h"

namespace prof {

/// The results of all ranks that have one kernel and one grid and block, or one collective.
struct KernelRow {
  KernelName kernel;
  std::string name;    ///< This has the template arguments in short, as in a trace.
  std::string detail;  ///< This is the grid and block, or reads as "allreduce of 4096 bytes on 8 ranks".
  size_t ranks = 0;
  size_t results = 0;
  double calls = 0;  ///< A rank that runs it does so this often.
  /// This is the mean over its launches. A collective's is its transfer, without the waiting.
  std::optional<double> each_ns;
  double time_ns = 0;  ///< It takes this long in all on the average rank.

  // The rest is from one result: of those that the rules can judge, the one that stands for most time.
  int shown_rank = 0;
  std::optional<double> sm_pct;
  std::optional<double> memory_pct;
  std::optional<TensorWork> tensor;
  std::optional<CollectiveTiming> collective;
  Advice advice;  ///< This names what limits it. Its `cause` is empty if the rules cannot tell.
};

/// The time that a page's shares are of, which also says what its calls and times are for.
struct WholeTime {
  enum class Kind : uint8_t {
    kStep,           ///< It is a traced step.
    kKernelsOfStep,  ///< It is the sum of the kernels that were measured, for one step.
    kKernels,        ///< The step is not known, so it is the sum of the launches that the results stand for.
  };

  Kind kind = Kind::kKernels;
  double time_ns = 0;

  bool is_per_step() const { return kind != Kind::kKernels; }
};

/// Returns text such as "a step of 86.40 ms".
std::string describe_whole(const WholeTime& whole);

struct KernelView {
  WholeTime whole;
  std::vector<KernelRow> rows;  ///< The one with most time comes first.
};

KernelView view_kernels(Store& store, const CollectiveView& collectives);

/// Says how many launches a result stands for: in a step if `is_per_step`, and else in the run.
class LaunchCounts {
 public:
  explicit LaunchCounts(Store& store);

  bool is_per_step() const { return is_per_step_; }
  double calls_of(const Result& result) const;
  /// Returns the mean duration in the trace of --top, where no counters or gates slowed the launches.
  std::optional<double> traced_ns(const Result& result) const;

 private:
  using ProcessKey = std::tuple<std::string, std::string, int>;

  const TopWork* top_work_of(const Result& result) const;

  bool is_per_step_ = false;
  std::map<ProcessKey, double> steps_;
  std::map<ProcessKey, std::vector<TopWork>> top_works_;
};

}  // namespace prof
