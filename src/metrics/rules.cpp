#include "metrics/rules.h"

#include <algorithm>
#include <array>

#include "metrics/checks.h"
#include "metrics/sections.h"
#include "model/launch_metrics.h"

namespace prof {
namespace {

/// A limit of a nearer kind explains one of a further kind: strided loads fill the DRAM, which stalls the warps.
enum class Depth { kCause, kSaturation, kParallelism, kSymptom };

struct Rule {
  RuleInfo info;
  Depth depth;
  checks::Finding (*check)(checks::Readings&);
  bool for_collectives = false;  ///< Polling for a peer would set off the others.
  bool for_single_kernels = false;
};

const std::vector<Rule>& rules() {
  using namespace checks;
  static const std::vector<Rule> all{
      {{"UncoalescedGlobalAccess",
        {"MemoryCacheAccessPattern"},
        "global accesses that use little of each sector",
        {"MemoryWorkloadAnalysis_Tables", "SpeedOfLight"}},
       Depth::kCause,
       uncoalesced_access},
      {{"SharedMemoryConflicts",
        {"UncoalescedSharedAccess"},
        "bank conflicts",
        {"MemoryWorkloadAnalysis_Tables", "SpeedOfLight"}},
       Depth::kCause,
       bank_conflicts},
      {{"LocalMemoryUsage", {}, "register spills and arrays in local memory", {"MemoryWorkloadAnalysis"}},
       Depth::kCause,
       local_memory},
      {{"ThreadDivergence", {}, "warps whose threads are mostly idle", {"WarpStateStats"}}, Depth::kCause, divergence},
      {{"SOLBottleneck",
        {"Compute", "Memory"},
        "the unit that is nearest its peak, or waiting for a peer",
        {"SpeedOfLight"}},
       Depth::kSaturation,
       bottleneck,
       true},
      {{"TheoreticalOccupancy",
        {"Occupancy"},
        "the resource that limits the warps on an SM",
        {"Occupancy", "LaunchStats"}},
       Depth::kParallelism,
       occupancy_limiter,
       false,
       true},
      {{"LaunchConfiguration", {}, "too few blocks, a tail wave, or part of a warp", {"LaunchStats"}},
       Depth::kParallelism,
       launch_shape,
       false,
       true},
      {{"AchievedOccupancy",
        {"WorkloadImbalance"},
        "SMs that hold fewer warps than they could",
        {"Occupancy", "LaunchStats"}},
       Depth::kSymptom,
       achieved_occupancy,
       false,
       true},
      {{"CPIStall", {"IssueSlotUtilization"}, "what warps wait for most", {"WarpStateStats", "SchedulerStats"}},
       Depth::kSymptom,
       dominant_stall,
       true},
      {{"SOLFPRoofline", {"FPInstructions"}, "the position under the roofline", {"SpeedOfLight_RooflineChart"}},
       Depth::kSymptom,
       roofline},
      {{"HighPipeUtilization", {"SlowPipeLimiter"}, "the busiest arithmetic pipe", {"ComputeWorkloadAnalysis"}},
       Depth::kSymptom,
       busiest_pipe},
  };
  return all;
}

bool is_named(const RuleInfo& rule, std::span<const std::string> names) {
  return std::any_of(names.begin(), names.end(), [&](const std::string& name) {
    return name == rule.id || std::find(rule.aliases.begin(), rule.aliases.end(), name) != rule.aliases.end();
  });
}

std::string section_with(const RuleInfo& rule, const std::string& metric) {
  for (const std::string& id : rule.sections) {
    for (const Section& section : registry().sections) {
      const auto holds = [&](const Section::Row& row) { return row.metric == metric; };
      if (section.owner() == id && std::any_of(section.rows.begin(), section.rows.end(), holds)) return id;
    }
  }
  return rule.sections.front();
}

Advice lacking(const RuleInfo& rule, const std::string& metric, const Result& result) {
  const Metric* listed = result.find(metric);
  if (listed == nullptr)
    return {"", Advice::Kind::kLacking, "It needs more metrics: add --section " + section_with(rule, metric) + "."};
  if (listed->measured())
    return {"", Advice::Kind::kLacking, "It would have to compare counters from passes that disagree."};
  return {"", Advice::Kind::kLacking,
          "It needs " + metric +
              ", which was not measured: " + (listed->reason.empty() ? "passes are missing" : listed->reason) + "."};
}

}  // namespace

std::optional<double> checks::Readings::find(const std::string& metric) const {
  const Metric* found = has_counters_ || is_launch_metric(metric) ? result_.find(metric) : nullptr;
  const double* number = found != nullptr ? std::get_if<double>(&found->value) : nullptr;
  return number != nullptr ? std::optional(*number) : std::nullopt;
}

double checks::Readings::operator[](const std::string& metric) {
  const auto number = find(metric);
  if (!number) throw Missing{metric, !has_read_};
  has_read_ = true;
  return *number;
}

bool communicates(const Result& result) {
  const Metric* flag = result.find(kCommunicatesMetric);
  return !result.launch.nccl_calls.empty() || result.launch.kernel.function.starts_with("nccl") ||
         (flag != nullptr && flag->value == Metric::Value(1.0));
}

std::string_view name_of(Advice::Kind kind) {
  constexpr std::array<std::string_view, 3> kNames{"OPT", "INF", "WRN"};
  return kNames.at(static_cast<size_t>(kind));
}

std::vector<RuleInfo> list_rules() {
  std::vector<RuleInfo> all;
  for (const Rule& rule : rules()) all.push_back(rule.info);
  return all;
}

std::vector<Advice> advise(const Result& result, std::span<const std::string> chosen) {
  const bool single = result.workload == Workload::kKernel || result.workload == Workload::kNode;
  std::vector<Advice> all;
  std::optional<Depth> explained;
  for (const Rule& rule : rules()) {
    checks::Readings readings(result);
    if ((readings.communicates() && !rule.for_collectives) || (rule.for_single_kernels && !single)) continue;
    const bool named = is_named(rule.info, chosen);
    checks::Finding advice;
    try {
      advice = rule.check(readings);
    } catch (const checks::Readings::Missing& missing) {
      // A page already says why its own metrics are missing.
      if (named || (!missing.is_first && result.find(missing.metric) == nullptr))
        advice = lacking(rule.info, missing.metric, result);
    }
    if (!advice) continue;
    if (advice->kind == Advice::Kind::kLimit && explained.value_or(rule.depth) < rule.depth)
      advice = checks::fact(advice->evidence);
    if (advice->kind == Advice::Kind::kLimit) explained = rule.depth;
    advice->rule = rule.info.id;
    if (named || chosen.empty()) all.push_back(std::move(*advice));
  }
  std::stable_sort(all.begin(), all.end(), [](const Advice& a, const Advice& b) { return a.kind < b.kind; });
  return all;
}

}  // namespace prof
