#include "report/steps/sampled_counters.h"

#include <cmath>

#include "metrics/statistics.h"

namespace prof {
namespace {

/// Values are withheld if the SMs were busy for this share of the time with no traced kernel to explain it.
constexpr double kMostUntracedShare = 0.02;
/// The instructions of a step are withheld if samples missed work with this share of its time.
constexpr double kMostUnsampledShare = 0.01;

/// Returns true if a sample's value is the sum of what each kernel adds to it. A hit rate, for one, is not.
bool is_sum_over_kernels(std::string_view metric) {
  return metric.ends_with(".sum") || metric.ends_with(".avg") || metric.ends_with("_elapsed") ||
         metric.ends_with(".per_second");
}

std::optional<size_t> position_in(const std::vector<std::string>& metrics, std::string_view metric) {
  const auto found = std::ranges::find(metrics, metric);
  return found != metrics.end() ? std::optional(static_cast<size_t>(found - metrics.begin())) : std::nullopt;
}

/// Walks a timeline's events and samples side by side, and hands the fit those samples that it can trust.
class SampleWalk {
 public:
  SampleWalk(const GpuTimeline& timeline, const StepPlan& plan, const GpuSamples& gpu, const SharedSpans& shared)
      : timeline_(timeline),
        plan_(plan),
        gpu_(gpu),
        shared_(shared),
        activity_(position_in(gpu.metrics, kSampledActivity)),
        cycles_(position_in(gpu.metrics, kSampledCycles)),
        fit_(choose_metrics(), static_cast<int64_t>(gpu.interval_ns)) {}

  void add(const SampleBlock& block) {
    constexpr int64_t kLatestNs = int64_t{1} << 62;  // The times of a damaged report must not overflow.
    const size_t metrics = gpu_.metrics.size();
    int64_t start_ns = block.start_ns;
    for (size_t sample = 0; sample < block.durations_ns.size() && start_ns >= 0 && start_ns < kLatestNs; ++sample) {
      const int64_t end_ns = start_ns + block.durations_ns[sample];
      if (is_in_step(start_ns)) add(start_ns, end_ns, std::span(block.values).subspan(sample * metrics, metrics));
      start_ns = end_ns;
    }
  }

  SampledCounters conclude() const {
    SampledCounters counters{.problem = problem()};
    for (const size_t column : columns_) counters.metrics.push_back(gpu_.metrics[column]);
    if (!counters.problem.empty()) return counters;
    counters.coverage = std::min(used_ns_ / plan_.steady_ns(), 1.0);
    if (busy_cycles_ > 0) counters.sm_clock_hz = 1e9 * busy_cycles_ / busy_ns_;
    add_works(counters);
    return counters;
  }

 private:
  std::vector<std::optional<double>> choose_metrics() {
    std::vector<std::optional<double>> peaks;
    for (size_t column = 0; column < gpu_.metrics.size(); ++column) {
      if (column == activity_ || column == cycles_) continue;
      columns_.push_back(column);
      peaks.push_back(gpu_.metrics[column].find(".pct") != std::string::npos ? std::optional(100.0) : std::nullopt);
    }
    rates_.resize(columns_.size());
    lacks_values_.resize(columns_.size());
    return peaks;
  }

  bool is_in_step(int64_t time_ns) {
    while (step_ < plan_.steps.size() && plan_.steps[step_].end_ns <= time_ns) ++step_;
    return step_ < plan_.steps.size() && plan_.steps[step_].start_ns <= time_ns;
  }

  void add(int64_t start_ns, int64_t end_ns, std::span<const double> values) {
    const auto duration_ns = static_cast<double>(end_ns - start_ns);
    if (std::ranges::any_of(shared_, [&](const auto& span) { return span.first < end_ns && start_ns < span.second; })) {
      shared_ns_ += duration_ns;
      return;
    }
    move_to(start_ns, end_ns);
    used_ns_ += duration_ns;
    check_activity(start_ns, end_ns, values);
    for (size_t metric = 0; metric < columns_.size(); ++metric) {
      const double value = values[columns_[metric]];
      if (!std::isfinite(value) && !running_.empty()) lacks_values_[metric] = true;
      rates_[metric] = !std::isfinite(value)                     ? 0
                       : adds_up(gpu_.metrics[columns_[metric]]) ? value / duration_ns
                                                                 : value;
    }
    fit_.add(start_ns, end_ns, rates_, running_);
  }

  void move_to(int64_t start_ns, int64_t end_ns) {
    std::erase_if(running_, [&](const RateFit::Launch& launch) { return launch.end_ns <= start_ns; });
    for (; next_event_ < timeline_.events.size() && timeline_.events[next_event_].start_ns < end_ns; ++next_event_) {
      const GpuEvent& event = timeline_.events[next_event_];
      if (event.end_ns > start_ns && event.work != GpuEvent::kNone)
        running_.push_back({event.work, event.start_ns, event.end_ns});
    }
  }

  /// SMs cannot be busy for longer than the traced work ran, unless the trace lacks some.
  void check_activity(int64_t start_ns, int64_t end_ns, std::span<const double> values) {
    constexpr double kSlack = 0.1;
    if (!activity_ || !(values[*activity_] > 0)) return;
    const auto duration_ns = static_cast<double>(end_ns - start_ns);
    double unexplained_ns = (values[*activity_] / 100 - kSlack) * duration_ns;
    for (const RateFit::Launch& launch : running_)
      unexplained_ns -= static_cast<double>(std::min(launch.end_ns, end_ns) - std::max(launch.start_ns, start_ns));
    untraced_ns_ += std::max(unexplained_ns, 0.0);
    if (!cycles_ || !std::isfinite(values[*cycles_])) return;
    busy_ns_ += duration_ns;
    busy_cycles_ += values[*cycles_];
  }

  std::string problem() const {
    if (shared_ns_ > used_ns_) return "the samples include another process on the same GPU";
    if (untraced_ns_ > kMostUntracedShare * used_ns_)
      return "the samples include work that the trace lacks, such as another process's";
    if (used_ns_ > 0)
      return is_time_sliced(timeline_, plan_) ? "the samples include another process, which interrupts the kernels"
                                              : "";
    return !gpu_.problem.empty() ? gpu_.problem : "no sample falls in a step";
  }

  void add_works(SampledCounters& counters) const {
    counters.works.resize(plan_.works.size());
    std::vector<double> total_ns(plan_.works.size());
    std::vector<double> launches(plan_.works.size());
    for_each_in_steps(timeline_, plan_, [&](const GpuEvent& event, size_t step) {
      if (event.work == GpuEvent::kNone) return;
      total_ns[event.work] += static_cast<double>(event.end_ns - event.start_ns);
      ++launches[event.work];
      if (step == plan_.steps.size() / 2) counters.works[event.work].starts_ns.push_back(event.start_ns);
    });
    RateFit::Solution solution = fit_.solve(plan_.works.size());
    counters.instructions_per_step = instructions_per_step(counters, solution, total_ns);
    for (size_t work = 0; work < plan_.works.size(); ++work) {
      if (launches[work] == 0) continue;
      counters.works[work].estimates = std::move(solution.estimates[work]);
      for (size_t metric = 0; metric < columns_.size(); ++metric) {
        Estimate& estimate = counters.works[work].estimates[metric];
        if (!is_sum_over_kernels(counters.metrics[metric])) {
          estimate = {.reason = "it is a ratio or an extreme, which cannot be shared out among kernels"};
        } else if (lacks_values_[metric]) {
          estimate = {.reason = "CUPTI gave no value for some samples"};
        } else if (!solution.is_sampled[work] && gpu_.lost_ns > 0) {
          estimate.reason = "its samples were lost";
        } else if (estimate.value && adds_up(counters.metrics[metric])) {
          const double each_ns = total_ns[work] / launches[work];
          estimate = {*estimate.value * each_ns, estimate.error * each_ns};
        }
      }
    }
  }

  std::optional<double> instructions_per_step(const SampledCounters& counters, const RateFit::Solution& solution,
                                              const std::vector<double>& total_ns) const {
    const auto metric = position_in(counters.metrics, kSampledInstructions);
    if (!metric || lacks_values_[*metric] || !solution.has_converged[*metric]) return std::nullopt;
    double instructions = 0;
    double all_ns = 0;
    double unsampled_ns = 0;
    for (size_t work = 0; work < plan_.works.size(); ++work) {
      if ((*timeline_.names)[plan_.works[work].name].communicates) continue;
      instructions += solution.rates[work][*metric] * total_ns[work];
      all_ns += total_ns[work];
      if (!solution.is_sampled[work]) unsampled_ns += total_ns[work];
    }
    if (unsampled_ns > kMostUnsampledShare * all_ns) return std::nullopt;
    return instructions / static_cast<double>(plan_.steps.size());
  }

  const GpuTimeline& timeline_;
  const StepPlan& plan_;
  const GpuSamples& gpu_;
  const SharedSpans& shared_;
  std::optional<size_t> activity_;
  std::optional<size_t> cycles_;
  std::vector<size_t> columns_;  ///< These of the GPU's metrics are fitted.
  std::vector<double> rates_;
  std::vector<bool> lacks_values_;
  RateFit fit_;

  size_t step_ = 0;
  size_t next_event_ = 0;
  std::vector<RateFit::Launch> running_;
  double used_ns_ = 0;
  double shared_ns_ = 0;
  double untraced_ns_ = 0;
  double busy_ns_ = 0;
  double busy_cycles_ = 0;
};

}  // namespace

bool is_time_sliced(const GpuTimeline& timeline, const StepPlan& plan) {
  // A GPU gives each process about 2 ms at a time. Uneven work makes the same few kernels long, and less so.
  constexpr double kLeastSliceNs = 1e6;
  constexpr double kLeastFactor = 5;
  constexpr int kLeastWorks = 3;
  std::vector<std::vector<double>> durations(plan.works.size());
  for_each_in_steps(timeline, plan, [&](const GpuEvent& event, size_t) {
    const EventName& name = timeline.name_of(event);
    if (name.kind == TraceEvent::Kind::kKernel && !name.communicates && !plan.works[event.work].shape_varies)
      durations[event.work].push_back(static_cast<double>(event.end_ns - event.start_ns));
  });
  int works = 0;
  double lost_ns = 0;
  for (const std::vector<double>& launches : durations) {
    if (launches.empty()) continue;
    const double usual_ns = lower_median(launches);
    const double before_ns = lost_ns;
    for (const double each_ns : launches)
      lost_ns += each_ns > kLeastFactor * usual_ns + kLeastSliceNs ? each_ns - usual_ns : 0;
    works += lost_ns > before_ns ? 1 : 0;
  }
  return works >= kLeastWorks && lost_ns > kMostUntracedShare * plan.steady_ns();
}

Estimate SampledCounters::estimate(size_t work, const std::string& metric) const {
  if (!problem.empty()) return {.reason = problem};
  const auto position = position_in(metrics, metric);
  if (!position || works.at(work).estimates.empty()) return {.reason = "it was not sampled"};
  return works[work].estimates[*position];
}

SampledCounters fit_counters(const GpuTimeline& timeline, const StepPlan& plan, const GpuSamples& gpu,
                             const SharedSpans& shared, const std::function<std::optional<SampleBlock>()>& next_block) {
  SampleWalk walk(timeline, plan, gpu, shared);
  while (const auto block = next_block()) walk.add(*block);
  return walk.conclude();
}

}  // namespace prof
