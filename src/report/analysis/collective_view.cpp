#include "report/analysis/collective_view.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "filter/syntax/kernel_name.h"
#include "report/analysis/gate_view.h"
#include "report/analysis/step_view.h"
#include "report/analysis/trace_view.h"

namespace prof {
namespace {

/// The shortest duration of the ranks that moved an equal number of bytes.
struct Shortest {
  std::optional<double> duration_ns;
  int ranks = 0;
};

std::optional<uint64_t> bytes_of(const Result& result) {
  return traffic_of(result.launch.nccl_calls).value_or(Traffic{}).bytes;
}

/// Returns how many ranks have to be timed for one of them to be the last that came.
int ranks_needed(const std::optional<Traffic>& traffic) {
  if (!traffic || !traffic->ranks) return 2;
  return traffic->operation == "sendrecv" ? std::min(*traffic->ranks, 2) : *traffic->ranks;
}

std::vector<CollectiveTiming> timings_at_gate(const std::vector<Result>& results, Store& store) {
  const GateView gate = view_gate(results, store);
  std::map<std::optional<uint64_t>, Shortest> by_bytes;
  for (const Result& result : results) {
    const auto duration = duration_of(result);
    if (!duration) continue;
    Shortest& shortest = by_bytes[bytes_of(result)];
    shortest = {std::min(*duration, shortest.duration_ns.value_or(*duration)), shortest.ranks + 1};
  }
  std::vector<CollectiveTiming> timings;
  for (const Result& result : results) {
    const Shortest& shortest = by_bytes[bytes_of(result)];
    CollectiveTiming& timing = timings.emplace_back(CollectiveTiming{.traffic = traffic_of(result.launch.nccl_calls),
                                                                     .transfer_ns = shortest.duration_ns,
                                                                     .shares_gpu = gate.shares_gpu});
    timing.may_hold_waiting = (result.gate ? shortest.ranks : 1) < ranks_needed(timing.traffic);
    const auto rank = std::ranges::lower_bound(gate.ranks, result.process.rank, {}, &GateView::Rank::rank);
    if (timing.may_hold_waiting || !rank->duration || !rank->work) continue;
    timing.waiting_ns = rank->waiting && !gate.is_start_up ? *rank->waiting : *rank->duration - *rank->work;
  }
  return timings;
}

double mean_waiting_ns(const WorkTimes& times) {
  if (times.transfer.calls == 0 || times.all.calls == 0) return 0;
  const auto mean = [](const Executions& each) { return each.total_ns / static_cast<double>(each.calls); };
  return std::max(mean(times.all) - mean(times.transfer), 0.0);
}

}  // namespace

CollectiveView::CollectiveView(Store& store) {
  // These go by the kernel's name and the collective's description.
  std::map<std::pair<std::string, std::string>, CollectiveTiming> traced;
  if (store.has_top()) {
    const JobSteps job = analyse_steps(store);
    if (job.has_step && !is_thinned_out(store)) top_trace_.step_ns = job.step_ns;
    top_trace_.shares_gpu = !job.sharing.ranks.empty();
    for (const WorkRow& work : job.works) {
      if (work.transfer) traced.try_emplace({work.name->name, work.name->detail}, prof::timing_of(job, work));
    }
  }
  store.for_each_gate(
      [&](const std::vector<Result>& results) {
        std::vector<CollectiveTiming> timings = timings_at_gate(results, store);
        for (size_t i = 0; i < results.size(); ++i) {
          const Result& result = results[i];
          CollectiveTiming& timing = timings[i];
          const auto found =
              timing.traffic ? traced.find({short_kernel_name(result.launch.kernel), timing.traffic->describe_work()})
                             : traced.end();
          if (found != traced.end()) {
            found->second.traffic = timing.traffic;  // A trace's lacks the algorithm and the communicator.
            timing = found->second;
          }
          timings_[{result.run, result.process.host, result.process.pid, result.sequence}] = std::move(timing);
        }
      },
      true);
}

std::optional<CollectiveTiming> CollectiveView::timing_of(const Result& result) const {
  const auto found = timings_.find({result.run, result.process.host, result.process.pid, result.sequence});
  if (found == timings_.end()) return std::nullopt;
  return found->second;
}

CollectiveTiming timing_of(const JobSteps& job, const WorkRow& work) {
  const EventName& name = *work.name;
  CollectiveTiming timing{
      .transfer_ns = work.transfer, .is_from_trace = true, .shares_gpu = !job.sharing.ranks.empty()};
  if (!name.operation.empty())
    timing.traffic = {
        .operation = name.operation, .ranks = name.ranks, .bytes = name.bytes, .bus_bytes = name.bus_bytes};
  if (!work.transfer) return timing;
  double waiting_ns = 0;
  for (const auto& [rank, index] : work.members) waiting_ns += mean_waiting_ns(job.ranks[rank].works[index]);
  timing.waiting_ns = waiting_ns / static_cast<double>(work.members.size());
  return timing;
}

}  // namespace prof
