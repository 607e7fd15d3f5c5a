#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "report/steps/step_plan.h"
#include "report/store/store.h"

namespace prof {

/// Finds traced launches by their number among those of their function, which is what `-k FUNCTION -s N` goes by.
class TracedLaunches {
 public:
  /// Each number counts the function's earlier launches on that GPU.
  struct Numbers {
    /// This has the first steady launch of each of StepPlan::works, unless it is no kernel or not in a steady step.
    std::vector<std::optional<uint64_t>> of_work;
    std::map<std::string, uint64_t> of_name;  ///< This has the first launch of each EventName::name.
  };

  explicit TracedLaunches(Store& store);

  /// Takes a TraceEvent::name. A report before format 7 has only that, which is then the function.
  const std::string& function_of(const std::string& name) const;
  /// Returns "" if the report lacks the full name, or has several for that short one.
  std::string full_name_of(const std::string& name) const;

  Numbers number(const GpuTimeline& timeline, const StepPlan& plan);

 private:
  /// Counts by function the kernels that the trace has before the timeline, which under --top lacks the start-up.
  std::map<std::string, uint64_t> count_earlier(const GpuTimeline& timeline);

  Store& store_;
  std::multimap<std::string, KernelName> kernels_;
  std::vector<std::pair<int64_t, TracePart>> top_tracks_;
};

}  // namespace prof
