#include "report/analysis/run_figures.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>
#include <vector>

#include "filter/syntax/kernel_name.h"
#include "metrics/statistics.h"
#include "model/agreement.h"
#include "report/analysis/gate_view.h"
#include "report/analysis/kernel_view.h"
#include "report/analysis/step_view.h"

namespace prof {
namespace {

/// The standard deviation of a normal distribution is this many times its median absolute deviation.
constexpr double kSigmasPerMedianDeviation = 1.4826;

WorkIdentity identity_of_traced(const std::string& name, bool with_arguments) {
  const std::string function = name.substr(0, name.find('<'));
  return {function, with_arguments ? name : function};
}

/// Returns the noise of the median duration of each of a timeline's pieces of work.
std::vector<double> noise_of_works(const GpuTimeline& timeline, const StepPlan& plan) {
  std::vector<std::vector<double>> durations(plan.works.size());
  for_each_in_steps(timeline, plan, [&](const GpuEvent& event, size_t /*step*/) {
    durations[event.work].push_back(static_cast<double>(event.end_ns - event.start_ns));
  });
  std::vector<double> noise(durations.size());
  std::ranges::transform(durations, noise.begin(),
                         [](const auto& all) { return all.empty() ? 0 : noise_of_median(all); });
  return noise;
}

/// The results of one kernel with one detail.
struct ResultSums {
  std::vector<double> durations_ns;
  std::vector<double> deviations_ns;  ///< Each is how far a pass was from the median pass of its result.
  double calls = 0;
  double time_ns = 0;
  double waiting_ns = 0;
};

}  // namespace

TraceFigures figures_of_steps(Store& store, bool with_arguments) {
  std::map<std::tuple<std::string, std::string, int, uint32_t>, std::vector<double>> noise;
  const auto key_of = [](const TimelineOwner& owner) {
    return std::tuple(owner.run, owner.process.host, owner.process.pid, owner.device);
  };
  TraceFigures figures{
      analyse_steps(store, [&](const GpuTimeline& timeline, const StepPlan& plan, RankSteps& /*rank*/) {
        noise[key_of(timeline.owner)] = noise_of_works(timeline, plan);
      })};
  const JobSteps& job = figures.job;
  const auto ranks = static_cast<double>(
      std::ranges::count_if(job.ranks, [](const RankSteps& rank) { return rank.likeness != Likeness::kNoStep; }));
  if (!job.has_step) return figures;
  for (const WorkRow& row : job.works) {
    const EventName& name = *row.name;
    WorkFigures& work =
        figures.works[name.operation.empty() ? identity_of_traced(name.name, with_arguments)
                                             : WorkIdentity{name.operation, name.name, "", name.detail}];
    double calls = 0;
    double time_ns = 0;
    double mean_noise_ns = 0;
    double least_noise_ns = std::numeric_limits<double>::infinity();
    for (const auto& [index, piece] : row.members) {
      const RankSteps& rank = job.ranks[index];
      const Executions& all = rank.works[piece].all;
      const double own_calls = static_cast<double>(all.calls) / static_cast<double>(rank.steps.size()) / ranks;
      const double noise_ns = noise.at(key_of(rank.owner)).at(piece);
      calls += own_calls;
      // A median is not moved by the few launches that another process interrupts.
      time_ns += own_calls * row.transfer.value_or(all.median_ns);
      mean_noise_ns += own_calls * noise_ns;
      least_noise_ns = std::min(least_noise_ns, noise_ns);
    }
    // On a shared GPU, a collective lasts a whole number of turns.
    if (name.communicates && !job.sharing.ranks.empty()) least_noise_ns = std::max(least_noise_ns, kTurnNs);
    work.communicates = name.communicates;
    work.calls += calls;
    work.time_ns.value += time_ns;
    // The steadiest rank of a collective is the one that does not wait, so its durations are transfers.
    work.time_ns.noise = std::hypot(work.time_ns.noise, row.transfer ? calls * least_noise_ns : mean_noise_ns);
  }
  return figures;
}

FiguresByWork figures_of_trace(Store& store, bool with_arguments) {
  FiguresByWork figures;
  for (const TraceTotal& total : store.trace_totals()) {
    WorkFigures& work = figures[identity_of_traced(total.name, with_arguments)];
    work.calls += static_cast<double>(total.calls);
    work.time_ns.value += total.total_ns;
  }
  return figures;
}

FiguresByWork figures_of_results(Store& store, const PageStyle& style, bool per_step) {
  const CollectiveView collectives(store);
  const LaunchCounts counts(store);
  const auto runs = store.runs();
  FiguresByWork figures;
  std::map<WorkFigures*, ResultSums> all_sums;
  std::set<int> ranks;
  store.for_each([&](const Result& result) {
    const auto timing = collectives.timing_of(result);
    const auto traffic = traffic_of(result.launch.nccl_calls);
    const KernelName& kernel = result.launch.kernel;
    WorkFigures& work = figures[{traffic ? traffic->operation : kernel.function, short_kernel_name(kernel),
                                 format_shape(result.launch), traffic ? traffic->describe_work() : ""}];
    work.communicates = timing.has_value();
    if (traffic && !traffic->algorithm.empty()) work.choices.insert(traffic->describe_choice());
    std::set<std::string_view> seen;
    for (const Table& table : tables_of(result, runs, style)) {
      for (const auto& [label, metric] : table.rows) {
        if (seen.insert(metric->name).second) work.metrics.add(label, *metric);
      }
    }
    ranks.insert(result.process.rank);
    const auto duration_ns = timing ? timing->transfer_ns : duration_of(result);
    if (!duration_ns) return;
    ResultSums& sums = all_sums[&work];
    sums.durations_ns.push_back(*duration_ns);
    sums.calls += counts.calls_of(result);
    sums.time_ns += counts.calls_of(result) * *duration_ns;
    if (timing) sums.waiting_ns += counts.calls_of(result) * timing->waiting_ns.value_or(0);
    const std::vector<double> passes = pass_durations(result);
    if (passes.empty()) return;
    const double usual_ns = median(passes);
    for (const double pass_ns : passes) sums.deviations_ns.push_back(std::abs(pass_ns - usual_ns));
  });
  for (const auto& [work, sums] : all_sums) {
    // A result's duration is that of one launch, so it varies as much as the launches behind its passes do.
    const double of_one_ns =
        sums.deviations_ns.empty() ? 0 : 3 * kSigmasPerMedianDeviation * median(sums.deviations_ns);
    const double noise_ns = of_one_ns / std::sqrt(static_cast<double>(sums.durations_ns.size()));
    work->calls = per_step ? sums.calls / static_cast<double>(ranks.size()) : 1;
    if (sums.calls > 0) work->waiting_ns = work->calls * sums.waiting_ns / sums.calls;
    work->time_ns = per_step ? Noisy{sums.time_ns / static_cast<double>(ranks.size()), work->calls * noise_ns}
                             : Noisy{median(sums.durations_ns), std::max(noise_ns, noise_of_median(sums.durations_ns))};
  }
  return figures;
}

}  // namespace prof
