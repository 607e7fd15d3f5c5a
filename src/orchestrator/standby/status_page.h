#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "protocol/client.h"

// What --status prints.
namespace prof {

/// What the head of a job on standby has answered.
struct StandbyJob {
  std::string name;
  std::string host;  ///< The head runs there.
  JobStatus status;
  std::vector<RankStatus> ranks;  ///< It is empty in a list of jobs.
};

void print_jobs(const std::vector<StandbyJob>& jobs, std::ostream& out);
void print_jobs_as_json(const std::vector<StandbyJob>& jobs, std::ostream& out);
/// Prints the verdict on a hang, and where each rank is.
void print_ranks(const StandbyJob& job, std::ostream& out);
void print_ranks_as_json(const StandbyJob& job, std::ostream& out);

}  // namespace prof
