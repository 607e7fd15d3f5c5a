#include "metrics/rules.h"

#include <algorithm>
#include <array>

#include "metrics/checks.h"
#include "metrics/sections.h"
#include "model/launch_metrics.h"

namespace prof {
namespace {

/// A limit of an earlier kind explains one of a later kind: strided loads saturate the DRAM, which stalls the warps.
enum class Depth { kCause, kSaturation, kParallelism, kSymptom };

/// Which results a rule applies to. Most exclude kernels that communicate, as polling for a peer would set them off.
enum class Scope { kLocalWork, kLocalKernels, kAnyWork };

struct Rule {
  checks::Finding (*check)(checks::Readings&);
  Depth depth;
  Scope scope;
  RuleInfo info;
};

const std::vector<Rule>& rules() {
  using namespace checks;
  static const std::vector<Rule> all{
      // clang-format off
      {uncoalesced_access, Depth::kCause, Scope::kLocalWork, {"UncoalescedGlobalAccess", {"MemoryCacheAccessPattern"},
       "global accesses that use little of each sector", {"MemoryWorkloadAnalysis_Tables", "SpeedOfLight"}}},
      {bank_conflicts, Depth::kCause, Scope::kLocalWork, {"SharedMemoryConflicts", {"UncoalescedSharedAccess"},
       "bank conflicts", {"MemoryWorkloadAnalysis_Tables", "SpeedOfLight"}}},
      {local_memory, Depth::kCause, Scope::kLocalWork, {"LocalMemoryUsage", {},
       "register spills and arrays in local memory", {"MemoryWorkloadAnalysis"}}},
      {divergence, Depth::kCause, Scope::kLocalWork, {"ThreadDivergence", {},
       "warps whose threads are mostly idle", {"WarpStateStats"}}},
      {bottleneck, Depth::kSaturation, Scope::kAnyWork, {"SOLBottleneck", {"Compute", "Memory"},
       "the unit that is nearest its peak, or waiting for a peer", {"SpeedOfLight"}}},
      {occupancy_limiter, Depth::kParallelism, Scope::kLocalKernels, {"TheoreticalOccupancy", {"Occupancy"},
       "the resource that limits the warps on an SM", {"Occupancy", "LaunchStats"}}},
      {launch_shape, Depth::kParallelism, Scope::kLocalKernels, {"LaunchConfiguration", {},
       "too few blocks, a tail wave, or part of a warp", {"LaunchStats"}}},
      {achieved_occupancy, Depth::kSymptom, Scope::kLocalKernels, {"AchievedOccupancy", {"WorkloadImbalance"},
       "SMs that hold fewer warps than they could", {"Occupancy", "LaunchStats"}}},
      {dominant_stall, Depth::kSymptom, Scope::kAnyWork, {"CPIStall", {"IssueSlotUtilization"},
       "what warps wait for most", {"WarpStateStats", "SchedulerStats"}}},
      {roofline, Depth::kSymptom, Scope::kLocalWork, {"SOLFPRoofline", {"FPInstructions"},
       "the position under the roofline", {"SpeedOfLight_RooflineChart"}}},
      {busiest_pipe, Depth::kSymptom, Scope::kLocalWork, {"HighPipeUtilization", {"SlowPipeLimiter"},
       "the busiest arithmetic pipe", {"ComputeWorkloadAnalysis"}}},
      // clang-format on
  };
  return all;
}

bool is_named(const RuleInfo& rule, std::span<const std::string> names) {
  const auto is_its = [&](const auto& name) { return name == rule.id || std::ranges::count(rule.aliases, name) > 0; };
  return std::ranges::any_of(names, is_its);
}

std::string section_with(const RuleInfo& rule, const std::string& metric) {
  for (const std::string& id : rule.sections) {
    for (const Section& section : registry().sections) {
      if (section.owner() == id && std::ranges::count(section.rows, metric, &Section::Row::metric) > 0) return id;
    }
  }
  return rule.sections.front();
}

std::string why_lacking(const RuleInfo& rule, const std::string& metric, const Result& result) {
  const Metric* listed = result.find(metric);
  if (listed == nullptr) return "It needs more metrics: add --section " + section_with(rule, metric) + ".";
  if (listed->measured()) return "It would have to compare counters from passes that disagree.";
  return "It needs " + metric + ", which was not measured: " + listed->why_unmeasured() + ".";
}

}  // namespace

std::optional<double> checks::Readings::find(const std::string& metric) const {
  return has_counters_ || is_launch_metric(metric) ? result_.number(metric) : std::nullopt;
}

double checks::Readings::operator[](const std::string& metric) {
  const auto number = find(metric);
  if (!number) throw Missing{metric, !has_read_};
  has_read_ = true;
  return *number;
}

bool communicates(const Result& result) {
  return !result.launch.nccl_calls.empty() || result.launch.kernel.function.starts_with("nccl") ||
         result.number(kCommunicatesMetric) == 1;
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
    if (rule.scope != Scope::kAnyWork && readings.communicates()) continue;
    if (rule.scope == Scope::kLocalKernels && !single) continue;
    const bool named = is_named(rule.info, chosen);
    checks::Finding advice;
    try {
      advice = rule.check(readings);
    } catch (const checks::Readings::Missing& missing) {
      // A rule that lacks its first metric was not asked for, and the page itself explains a metric that reads n/a.
      if (named || (!missing.is_first && result.find(missing.metric) == nullptr))
        advice = Advice{"", Advice::Kind::kLacking, why_lacking(rule.info, missing.metric, result)};
    }
    if (!advice) continue;
    if (advice->kind == Advice::Kind::kLimit && explained.value_or(rule.depth) < rule.depth)
      advice = checks::fact(advice->evidence);
    if (advice->kind == Advice::Kind::kLimit) explained = rule.depth;
    advice->rule = rule.info.id;
    if (named || chosen.empty()) all.push_back(std::move(*advice));
  }
  std::ranges::stable_sort(all, {}, &Advice::kind);
  return all;
}

}  // namespace prof
