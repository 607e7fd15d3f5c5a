#pragma once

#include "metrics/variation.h"
#include "orchestrator/cli/options.h"
#include "protocol/message.h"

// What is done to an agent's record on its way into a report, by its own `prof` or by `prof --capture`.
namespace prof {

inline void set_run(ReportRecord& record, const std::string& run) {
  std::visit(
      [&](auto& held) {
        if constexpr (requires { held.run; }) held.run = run;
      },
      record);
}

/// Works out the rows of the collection's sections, and withholds the values that cannot be right.
inline void derive_metrics(Result& result, const Collection& collection) {
  // The node of a graph that was measured whole was never going to have more than its duration.
  if (result.workload == Workload::kNode && result.status == Status::kTimingOnly) return;
  withhold_unsound(result);
  fill_rows(result, collection.sections, collection.known.formulas);
  withhold_unsound(result);  // A formula may combine counters that are each right.
}

inline bool is_newly_finished(const Result& result) {
  return !result.announced && (result.status == Status::kComplete || result.status == Status::kTimingOnly);
}

}  // namespace prof
