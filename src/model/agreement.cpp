#include "model/agreement.h"

#include <algorithm>

namespace prof {
namespace {

constexpr double kTolerance = 0.2;
constexpr double kJitterNs = 2000;
constexpr double kMostPercentOfPeak = 102;
/// l1tex__texin_sm2tex_req_cycles_active of an SM that runs no block, on Hopper.
constexpr double kLaunchCyclesOfL1 = 8;

std::optional<double> number_in(const Metric* metric) {
  const double* value = metric != nullptr ? std::get_if<double>(&metric->value) : nullptr;
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

/// The largest and smallest unit's count is divided by the average unit's cycles, so it may well exceed 100%.
bool is_average_share(const Metric& metric) {
  return metric.name.find(".avg.pct_of_peak") != std::string::npos ||
         metric.name.find(".sum.pct_of_peak") != std::string::npos;
}

}  // namespace

bool durations_agree(double one_ns, double other_ns) { return all_agree({one_ns, other_ns}); }

std::vector<double> pass_durations(const Result& result) {
  std::vector<double> durations;
  for (const PassRecord& sample : result.samples) {
    if (sample.duration_ns > 0) durations.push_back(sample.duration_ns.value_or(0));
  }
  return durations;
}

bool all_agree(std::vector<double> durations_ns) {
  if (durations_ns.empty()) return true;
  std::ranges::sort(durations_ns);
  const double range = durations_ns.back() - durations_ns.front();
  return range <= std::max(kJitterNs, kTolerance * durations_ns[durations_ns.size() / 2]);
}

bool is_launch_artefact(const Metric& metric, const Result& result) {
  const std::string& name = metric.name;
  const bool counts_launch = name.starts_with("l1tex__throughput.") || name.starts_with("l1tex__texin_sm2tex_req") ||
                             name.starts_with("l1tex__m_l1tex2xbar_req");
  const auto percent = number_in(&metric);
  if (!counts_launch || !percent || !is_average_share(metric) || !name.ends_with("_active")) return false;
  const auto blocks = number_in(result.find("launch__grid_size"));
  const auto sms = number_in(result.find("launch__sm_count"));
  if (!blocks || !sms || *blocks >= *sms) return false;
  auto active_cycles = number_in(result.find("l1tex__cycles_active.avg"));
  if (!active_cycles) active_cycles = number_in(result.find("sm__cycles_active.avg"));
  if (!(active_cycles > 0)) return exceeds_peak(metric);
  const double of_idle_sms = 100 * kLaunchCyclesOfL1 * (1 - *blocks / *sms) / active_cycles.value_or(1);
  return of_idle_sms >= std::max(*percent / 2, 1.0);
}

bool exceeds_peak(const Metric& metric) { return is_average_share(metric) && number_in(&metric) > kMostPercentOfPeak; }

bool passes_agree(const Result& result) {
  const auto is_impossible = [&](const Metric& metric) {
    return exceeds_peak(metric) && !is_launch_artefact(metric, result);
  };
  return all_agree(pass_durations(result)) && std::ranges::none_of(result.metrics, is_impossible);
}

}  // namespace prof
