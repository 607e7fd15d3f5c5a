#pragma once

#include <string>
#include <vector>

#include "report/steps/job_steps.h"

namespace prof {

/// Returns the verdict as sentences. The first starts with "Verdict:", and names a rank only if it accuses that one.
std::vector<std::string> verdict_on(const JobSteps& job);

/// Says how the worst of a finding's ranks differs from the others, and where to look.
std::string evidence_for(const JobSteps& job, const StepFinding& finding);

/// Returns what a reader has to know before trusting the numbers.
std::vector<std::string> remarks_on(const JobSteps& job);

/// Returns one of "late host", "stream waits", "more work", "slower" and "longer compute", for scripts.
const char* kind_of(Cause cause);

/// Returns the numbers of the ranks with these indices.
std::vector<int> rank_numbers(const JobSteps& job, const std::vector<size_t>& indices);

}  // namespace prof
