#include <algorithm>
#include <future>

#include "orchestrator/standby/commands.h"
#include "orchestrator/standby/head_client.h"
#include "orchestrator/standby/status_page.h"

namespace prof {
namespace {

/// Throws std::runtime_error if the head cannot be reached, or is lost.
StandbyJob ask(const std::string& name, StatusRequest request) {
  HeadClient head = connect_to_job(name);
  head.send(request);
  std::vector<RankStatus> ranks;
  while (true) {
    auto reply = head.receive();
    if (!reply && !head.loss().empty())
      throw std::runtime_error("The head of " + name + " is lost: " + head.loss() + ".");
    if (!reply) continue;
    if (auto* rank = std::get_if<RankStatus>(&*reply)) ranks.push_back(std::move(*rank));
    auto* status = std::get_if<JobStatus>(&*reply);
    if (status == nullptr) continue;
    std::ranges::stable_sort(ranks, {},
                             [](const RankStatus& rank) { return std::pair(rank.process.rank, !rank.is_rank); });
    return {name, head.host(), std::move(*status), std::move(ranks)};
  }
}

/// Warns of each job that does not answer, and leaves it out.
std::vector<StandbyJob> ask_all(Console& console) {
  constexpr size_t kAtOnce = 32;  // A node that is down takes seconds not to answer.
  const std::vector<std::string> names = standby_names(process_variable);
  std::vector<StandbyJob> jobs;
  for (size_t first = 0; first < names.size(); first += kAtOnce) {
    std::vector<std::future<StandbyJob>> calls;
    for (size_t i = first; i < std::min(names.size(), first + kAtOnce); ++i)
      calls.push_back(std::async(std::launch::async, ask, names[i], StatusRequest{}));
    for (auto& call : calls) {
      try {
        jobs.push_back(call.get());
      } catch (const std::runtime_error& error) {
        console.warn(error.what());
      }
    }
  }
  return jobs;
}

}  // namespace

int show_status(const Options& options, Console& console) {
  if (options.job_name.empty()) {
    const std::vector<StandbyJob> jobs = ask_all(console);
    (options.json ? print_jobs_as_json : print_jobs)(jobs, console.results());
  } else {
    const StandbyJob job = ask(options.job_name, {.of_ranks = true});
    (options.json ? print_ranks_as_json : print_ranks)(job, console.results());
  }
  console.flush_results();
  return 0;
}

}  // namespace prof
