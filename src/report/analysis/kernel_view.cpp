#include "report/analysis/kernel_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>
#include <utility>

#include "filter/syntax/kernel_name.h"
#include "metrics/rules.h"
#include "report/analysis/gate_view.h"
#include "report/analysis/presentation.h"

namespace prof {
namespace {

struct KernelSums {
  KernelRow row;
  std::set<int> ranks;
  double timed_calls = 0;
  std::pair<bool, double> shown{false, -1};  ///< The shown result has a known limit, and stands for this much time.
};

void show_result(const Result& result, const std::optional<CollectiveTiming>& timing, double time_ns,
                 KernelSums& sums) {
  if (std::pair(true, time_ns) <= sums.shown) return;
  const std::vector<Advice> advice = advise(result, timing, {});
  const Advice* limit = result.status == Status::kComplete || timing ? main_advice(advice) : nullptr;
  if (std::pair(limit != nullptr, time_ns) <= sums.shown) return;
  sums.shown = {limit != nullptr, time_ns};
  KernelRow& row = sums.row;
  row.shown_rank = result.process.rank;
  row.sm_pct = result.number("sm__throughput.avg.pct_of_peak_sustained_elapsed");
  row.memory_pct = result.number("gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed");
  row.tensor = tensor_work_of(result);
  row.collective = timing;
  row.advice = limit != nullptr ? *limit : Advice();
}

}  // namespace

std::string describe_whole(const WholeTime& whole) {
  const std::string time = format_time(whole.time_ns);
  if (whole.kind == WholeTime::Kind::kStep) return "a step of " + time;
  return fmt::format("the {} that the measured {}", time,
                     whole.is_per_step() ? "kernels take in a step" : "launches take");
}

LaunchCounts::LaunchCounts(Store& store) {
  const std::vector<TopRecord> records = store.top_records();
  if (!records.empty()) {
    for (const TopRecord& top : records) top_works_[{top.run, top.process.host, top.process.pid}] = top.works;
    const auto has_step = [](const TopRecord& top) { return top.steady_from_ns || top.works.empty(); };
    is_per_step_ = std::ranges::all_of(records, has_step);
    return;
  }
  const std::vector<Coverage> coverages = store.coverages();
  const auto has_step = [](const Coverage& each) { return each.step_launches > 0 && each.launches > 0; };
  is_per_step_ = !coverages.empty() && std::ranges::all_of(coverages, has_step);
  if (!is_per_step_) return;
  for (const Coverage& each : coverages) {
    steps_[{each.run, each.process.host, each.process.pid}] =
        static_cast<double>(each.launches) / static_cast<double>(each.step_launches);
  }
}

const TopWork* LaunchCounts::top_work_of(const Result& result) const {
  const auto works = top_works_.find({result.run, result.process.host, result.process.pid});
  if (works == top_works_.end()) return nullptr;
  const auto work = std::ranges::find(works->second, std::optional(result.sequence), &TopWork::sequence);
  return work != works->second.end() ? &*work : nullptr;
}

double LaunchCounts::calls_of(const Result& result) const {
  if (const TopWork* work = top_work_of(result)) return work->calls;
  const auto steps = steps_.find({result.run, result.process.host, result.process.pid});
  return static_cast<double>(result.stands_for.value_or(1)) / (steps != steps_.end() ? steps->second : 1);
}

std::optional<double> LaunchCounts::traced_ns(const Result& result) const {
  const TopWork* work = top_work_of(result);
  if (work == nullptr) return std::nullopt;
  return work->duration_ns;
}

KernelView view_kernels(Store& store, const CollectiveView& collectives) {
  const LaunchCounts counts(store);
  std::map<std::pair<std::string, std::string>, KernelSums> by_kernel;
  std::set<int> ranks;
  store.for_each([&](const Result& result) {
    const auto timing = collectives.timing_of(result);
    const std::string detail =
        timing && timing->traffic ? timing->traffic->describe_work() : format_shape(result.launch);
    KernelSums& sums = by_kernel[{result.launch.kernel.demangled, detail}];
    if (sums.row.results++ == 0) {
      sums.row.kernel = result.launch.kernel;
      sums.row.name = short_kernel_name(result.launch.kernel);
      sums.row.detail = detail;
    }
    ranks.insert(result.process.rank);
    sums.ranks.insert(result.process.rank);
    std::optional<double> each_ns;
    if (timing) each_ns = timing->transfer_ns;
    if (!timing) each_ns = counts.traced_ns(result);
    // On a shared GPU, a kernel's mean duration in the trace may include the others' turns.
    const auto counted_ns = duration_of(result);
    if (!each_ns || (!timing && collectives.top_trace().shares_gpu && counted_ns && *counted_ns < *each_ns))
      each_ns = counted_ns;
    const double calls = counts.calls_of(result);
    sums.row.calls += calls;
    sums.row.time_ns += calls * each_ns.value_or(0);
    if (each_ns) sums.timed_calls += calls;
    // Of a collective's results, that of a rank which waits says most.
    show_result(result, timing, calls * (each_ns.value_or(0) + (timing ? timing->waiting_ns.value_or(0) : 0)), sums);
  });
  KernelView view{{counts.is_per_step() ? WholeTime::Kind::kKernelsOfStep : WholeTime::Kind::kKernels}};
  for (auto& [key, sums] : by_kernel) {
    KernelRow& row = view.rows.emplace_back(std::move(sums.row));
    row.ranks = sums.ranks.size();
    if (sums.timed_calls > 0) row.each_ns = row.time_ns / sums.timed_calls;
    row.time_ns = row.each_ns.value_or(0) * row.calls / static_cast<double>(ranks.size());
    row.calls /= static_cast<double>(row.ranks);
    view.whole.time_ns += row.time_ns;
  }
  if (const auto step_ns = collectives.top_trace().step_ns; step_ns && counts.is_per_step())
    view.whole = {WholeTime::Kind::kStep, *step_ns};
  std::ranges::stable_sort(view.rows, std::greater(), &KernelRow::time_ns);
  return view;
}

}  // namespace prof
