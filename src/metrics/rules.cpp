#include "metrics/rules.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/text.h"
#include "metrics/bottleneck.h"
#include "metrics/sections.h"
#include "metrics/variation.h"
#include "model/launch_metrics.h"

// docs/advice.md explains this file's thresholds to users.
namespace prof {

/// Gives one rule access to a result's numbers.
class Readings {
 public:
  /// operator[] throws this for a metric that has no value.
  struct Missing {
    std::string metric;
    bool is_first = false;  ///< The rule had read nothing yet.
  };

  /// If the result's passes disagree, its counters read as missing, and only the launch metrics are left.
  Readings(const Result& result, const KernelTraits& traits, const std::optional<CollectiveTiming>& timing)
      : result_(result), traits_(traits), timing_(timing), has_counters_(has_comparable_counters(result)) {}

  double operator[](const std::string& metric) {
    const auto number = find(metric);
    if (!number) throw Missing{metric, !has_read_};
    has_read_ = true;
    return *number;
  }
  std::optional<double> find(const std::string& metric) const {
    return has_counters_ || is_launch_metric(metric) ? result_.number(metric) : std::nullopt;
  }
  const Result& result() const { return result_; }
  const KernelTraits& traits() const { return traits_; }
  /// It is set if the kernel communicates.
  const std::optional<CollectiveTiming>& timing() const { return timing_; }

 private:
  const Result& result_;
  const KernelTraits& traits_;
  const std::optional<CollectiveTiming>& timing_;
  bool has_counters_;
  bool has_read_ = false;
};

namespace {

using Finding = std::optional<Advice>;

/// Without a `saving` of its own, a limit gets that of the bottleneck.
Advice limit(std::string evidence, std::string remedy, std::optional<double> saving = std::nullopt) {
  return {"", Advice::Kind::kLimit, std::move(evidence), std::move(remedy), "", saving};
}
Advice fact(std::string evidence, std::string remedy = "") {
  return {"", Advice::Kind::kFact, std::move(evidence), std::move(remedy)};
}

// ---- How busy the GPU's units are, and what the warps wait for ----

struct StallReason {
  const char* name;
  const char* means;
  const char* remedy;
};

constexpr StallReason kStalls[] = {
    {"long_scoreboard", "for a load from global or local memory",
     "Issue independent loads before using any of them, shorten chains of loads whose addresses come from earlier "
     "ones, or keep reused data in shared memory."},
    {"short_scoreboard", "for shared memory or a special function",
     "Keep reused values in registers, and look for bank conflicts."},
    {"barrier", "at a barrier for the other warps of their block",
     "Even out the work before the barrier, or use smaller blocks."},
    {"membar", "at a memory fence", "Use fewer fences, or ones of a narrower scope."},
    {"math_pipe_throttle", "for an arithmetic pipe that is full",
     "Move work to another pipe, as by a lower precision or the tensor cores."},
    {"mio_throttle", "for room in the queue to shared memory and special functions",
     "Use fewer, wider shared-memory accesses."},
    {"lg_throttle", "for room in the queue to global and local memory", "Use fewer, wider accesses."},
    {"tex_throttle", "for room in the texture queue", "Use fewer texture, surface or double-precision instructions."},
    {"wait", "for the result of the instruction before",
     "Give each thread independent work, as by unrolling, or run more warps."},
    {"no_instruction", "for their next instruction to be fetched",
     "Unroll and inline less, or give a very short kernel more work."},
    {"imc_miss", "for a constant or an argument", "This is a fixed cost of each launch: give the kernel more work."},
    {"branch_resolving", "for a branch's target", "Unroll short loops."},
    {"drain", "for their stores to finish before they exit", "Give each thread more work, and store earlier."},
    {"gmma", "for the tensor cores", "Keep more matrix operations in flight."},
    {"dispatch_stall", "to be dispatched", "Look for a pipe that is nearly full."},
    {"sleeping", "asleep", "Shorten the sleeps."},
};

constexpr const char* kSmThroughput = "sm__throughput.avg.pct_of_peak_sustained_elapsed";
constexpr const char* kMemoryThroughput = "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed";
constexpr const char* kDramThroughput = "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed";

constexpr std::pair<const char*, const char*> kPipes[] = {
    {"integer", "sm__pipe_alu_cycles_active.avg.pct_of_peak_sustained_active"},
    {"FP32", "sm__pipe_fma_cycles_active.avg.pct_of_peak_sustained_active"},
    {"FP64", "sm__pipe_fp64_cycles_active.avg.pct_of_peak_sustained_active"},
    {"tensor", "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_active"},
    {"special-function", "sm__inst_executed_pipe_xu.avg.pct_of_peak_sustained_active"},
};

Throughputs throughputs_of(Readings& of) {
  const Result& result = of.result();
  Throughputs all{.sm = of[kSmThroughput],
                  .memory = of[kMemoryThroughput],
                  .dram = of[kDramThroughput],
                  .l2 = of["lts__throughput.avg.pct_of_peak_sustained_elapsed"],
                  .tensor = tensor_pipe_pct(result),
                  .tensor_work = tensor_work_of(result),
                  .duration_ns = of.find(std::string(kDurationMetric)),
                  .predates_hopper = parse_int(split_list(result.device.compute_capability, '.')[0]).value_or(9) < 9};
  double busiest = std::max(kSaturatedPct, 0.9 * all.sm);
  for (const auto& [name, metric] : kPipes) {
    if (const double busy = of.find(metric).value_or(0); busy >= busiest) {
      busiest = busy;
      all.busiest_pipe = name;
    }
  }
  return all;
}

Finding bottleneck(Readings& of) {
  // A kernel that both computes and communicates can be limited as a local one is.
  const bool is_busy = std::max(of.find(kSmThroughput), of.find(kDramThroughput)) >= kSaturatedPct;
  if (const auto& timing = of.timing(); timing && (timing->traffic || !is_busy)) {
    Advice advice = judge_waiting(*timing);
    if (advice.cause.empty() && !judge_message_size(*timing)) advice.cause = "communication";
    return advice;
  }
  Advice advice = find_bottleneck(of.traits(), throughputs_of(of));
  if (advice.remedy.empty() && !of.find("smsp__average_warp_latency_per_inst_issued.ratio"))
    advice.remedy = "--set full shows what the warps wait for.";
  return advice;
}

bool is_tensor_kernel(const Readings& of) {
  return of.traits().uses_tensor_cores() || tensor_pipe_pct(of.result()) >= kSaturatedPct / 2;
}

/// Gives three digits, but no exponent for a large number.
std::string rounded(double number) {
  return number < 999 ? fmt::format("{:.3g}", number) : fmt::format("{:.0f}", number);
}

Finding roofline(Readings& of) {
  const std::vector<RooflinePoint> points = roofline_points(of.result());
  if (points.empty()) {
    of["derived__flop_single"];  // This says what is lacking, if anything is.
    return std::nullopt;
  }
  const auto& [name, rate, peak, intensity, bandwidth] = points.front();
  // The few FP32 operations of a kernel on the tensor cores say nothing about it.
  if (!name.ends_with("tensor") && is_tensor_kernel(of)) return std::nullopt;
  const double roof = std::min(peak, intensity * bandwidth);
  const bool sloped = roof < peak;
  return fact(
      fmt::format("It does {} {} operations for each byte of DRAM traffic, and the ridge is at {}, so its roof "
                  "is {}. At {} TFLOP/s it reaches {:.0f}% of that roof.",
                  rounded(intensity), name, rounded(peak / bandwidth),
                  sloped ? "the DRAM's bandwidth" : "the arithmetic peak", rounded(rate / 1e12), 100 * rate / roof),
      sloped ? "Only more operations for each byte raise that roof." : "");
}

Finding busiest_pipe(Readings& of) {
  std::pair<double, std::string> busiest;
  for (const auto& [name, metric] : kPipes) busiest = std::max(busiest, {of[metric], name});
  if (busiest.first < kSaturatedPct) return std::nullopt;
  return fact(fmt::format("The {} pipe is busy in {:.0f}% of the active cycles.", busiest.second, busiest.first));
}

Finding dominant_stall(Readings& of) {
  const double cycles = of["smsp__average_warp_latency_per_inst_issued.ratio"];
  const double issuing = of["smsp__issue_active.avg.pct_of_peak_sustained_active"];
  const auto cycles_in = [&](const StallReason& stall) {
    return of.find(fmt::format("smsp__average_warps_issue_stalled_{}_per_issue_active.ratio", stall.name)).value_or(0);
  };
  const StallReason& worst = *std::ranges::max_element(kStalls, {}, cycles_in);
  if (issuing >= kSaturatedPct || cycles_in(worst) < 0.3 * cycles || cycles <= 0) return std::nullopt;
  const std::string share = fmt::format("Warps spend {:.1f} of the {:.1f} cycles between two instructions",
                                        std::min(cycles_in(worst), cycles), cycles);
  if (of.timing())
    return fact(fmt::format("{} in {}. In a kernel that polls for other ranks, that includes waiting for them.", share,
                            worst.name));
  return limit(fmt::format("{} waiting {} ({}), and the schedulers issue in {:.0f}% of their cycles.", share,
                           worst.means, worst.name, issuing),
               worst.remedy);
}

Finding divergence(Readings& of) {
  const double threads = of["smsp__thread_inst_executed_per_inst_executed.ratio"];
  // A block that is smaller than a warp has idle threads without any divergence. launch_shape reports that.
  if (threads <= 0 || threads >= 0.5 * std::min(32.0, of.find("launch__block_size").value_or(32))) return std::nullopt;
  return limit(fmt::format("On average {:.1f} of a warp's 32 threads are active.", threads),
               "Arrange the data so that neighbouring threads take the same branches and loop equally often.",
               1 - threads / 32);
}

// ---- How a launch fills the GPU ----

constexpr double kWarpSize = 32;

Finding occupancy_limiter(Readings& of) {
  const double occupancy = of["sm__maximum_warps_per_active_cycle_pct"];
  // A kernel on the tensor cores does best with a few warps that have many registers.
  if (is_tensor_kernel(of)) return std::nullopt;
  // If the grid is less than one wave, more room on an SM would stay empty.
  if (occupancy >= 50 || of["launch__waves_per_multiprocessor"] < 1) return std::nullopt;
  const double by_registers = of["launch__occupancy_limit_registers"];
  const double by_blocks = of["launch__occupancy_limit_blocks"];
  const double by_shared = of.find("launch__occupancy_limit_shared_mem").value_or(INFINITY);
  const double blocks = std::min({by_registers, by_blocks, by_shared});
  const std::string evidence =
      fmt::format("An SM holds {:.0f} of these blocks, which is {:.0f}% of its warps, because of ", blocks, occupancy);
  if (blocks == by_blocks)
    return limit(evidence + fmt::format("their size of {:.0f} threads.", of["launch__block_size"]),
                 "Use blocks of 128 threads or more.");
  if (blocks == by_shared) {
    const double bytes = of["launch__shared_mem_per_block_static"] + of["launch__shared_mem_per_block_dynamic"];
    return limit(evidence + fmt::format("their {:.0f} bytes of shared memory.", bytes),
                 "Use less shared memory, or more threads for the same amount.");
  }
  return limit(evidence + fmt::format("their {:.0f} registers a thread.", of["launch__registers_per_thread"]),
               "Keep fewer values live, or set __launch_bounds__ and check that nothing spills.");
}

Finding achieved_occupancy(Readings& of) {
  const double achieved = of["sm__warps_active.avg.pct_of_peak_sustained_active"];
  const double possible = of["sm__maximum_warps_per_active_cycle_pct"];
  if (achieved >= 0.6 * possible || of["launch__waves_per_multiprocessor"] < 1 || is_tensor_kernel(of))
    return std::nullopt;
  return limit(
      fmt::format("The SMs hold {:.0f}% of their warps on average, where they could hold {:.0f}%.", achieved, possible),
      "Even out the work of the warps and blocks, or give very short blocks more to do.");
}

Finding launch_shape(Readings& of) {
  const double grid = of["launch__grid_size"];
  const double sms = of["launch__sm_count"];
  const auto caused_by = [](const char* cause, Advice advice) {
    advice.cause = cause;
    return advice;
  };
  if (grid < 0.8 * sms) {
    return caused_by(
        "too few blocks",
        limit(fmt::format("The grid has {:.0f} {} for {:.0f} SMs.", grid, grid == 1 ? "block" : "blocks", sms),
              "Split the work into more blocks, or run other kernels beside it.", 1 - grid / sms));
  }
  const double block = of["launch__block_size"];
  if (const double slots = kWarpSize * std::ceil(block / kWarpSize); block < 0.8 * slots) {
    return caused_by(
        "part-filled warps",
        limit(fmt::format("Blocks of {:.0f} threads leave {:.0f} lanes of their last warp idle.", block, slots - block),
              "Use a multiple of 32 threads.", 1 - block / slots));
  }
  const double waves = of["launch__waves_per_multiprocessor"];
  const double idle = 1 - waves / std::ceil(waves);
  if (waves <= 1 || idle < 0.2) return std::nullopt;
  return caused_by(
      "a tail wave",
      limit(
          fmt::format("The grid takes {:.2f} waves, so its tail wave leaves up to {:.0f}% of the kernel's time unused.",
                      waves, 100 * idle),
          fmt::format("Use a multiple of {:.0f} blocks, or many more and shorter ones.", grid / waves), idle));
}

// ---- How a kernel accesses memory ----

constexpr double kSectorBytes = 32;
/// Wasteful accesses limit a kernel only if the memory system is at least this busy.
constexpr double kBusyPct = 30;

Advice limit_if_memory_is_busy(Readings& of, const std::string& evidence, const std::string& remedy, double wasted) {
  return of[kMemoryThroughput] >= kBusyPct ? limit(evidence, remedy, wasted) : fact(evidence, remedy);
}

Finding uncoalesced_access(Readings& of) {
  double sectors = 0;
  double used = 0;
  double requests = 0;
  for (const char* operation : {"ld", "st"}) {
    const double bytes = of[fmt::format("smsp__sass_average_data_bytes_per_sector_mem_global_op_{}.ratio", operation)];
    const double count = of[fmt::format("l1tex__t_sectors_pipe_lsu_mem_global_op_{}.sum", operation)];
    requests += of[fmt::format("l1tex__t_requests_pipe_lsu_mem_global_op_{}.sum", operation)];
    sectors += count;
    used += count * bytes;
  }
  // A warp that reads one word takes one sector, and can do no better.
  if (used >= 0.5 * kSectorBytes * sectors || sectors < 2 * requests) return std::nullopt;
  const std::string evidence = fmt::format(
      "Global loads and stores use {:.1f} of the 32 bytes of each sector, and a warp's request touches {:.1f} sectors.",
      used / sectors, sectors / requests);
  const std::string remedy =
      "Let neighbouring threads access neighbouring addresses: swap the indices, use a structure of arrays, or "
      "transpose through shared memory.";
  return limit_if_memory_is_busy(of, evidence, remedy, 1 - used / (kSectorBytes * sectors));
}

Finding bank_conflicts(Readings& of) {
  double conflicts = 0;
  double wavefronts = 0;
  for (const char* operation : {"ld", "st", "atom"}) {
    conflicts += of[fmt::format("l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_{}.sum", operation)];
    wavefronts += of[fmt::format("l1tex__data_pipe_lsu_wavefronts_mem_shared_op_{}.sum", operation)];
  }
  if (conflicts <= 0.3 * wavefronts || conflicts >= wavefronts) return std::nullopt;
  const std::string evidence =
      fmt::format("Bank conflicts cause {:.0f}% of the shared-memory wavefronts: an access is {:.1f}-way on average.",
                  100 * conflicts / wavefronts, wavefronts / (wavefronts - conflicts));
  const std::string remedy =
      "Pad the rows by one element, or swizzle the index, so that a warp's threads fall in different banks.";
  return limit_if_memory_is_busy(of, evidence, remedy, conflicts / wavefronts);
}

Finding local_memory(Readings& of) {
  const double share = of["derived__local_sectors_pct"];
  if (share < 1) return std::nullopt;
  const auto registers = of.find("launch__registers_per_thread");
  const std::string evidence =
      fmt::format("Local memory makes up {:.0f}% of the L1's traffic{}.", std::min(share, 100.0),
                  registers ? fmt::format(", with {:.0f} registers a thread", *registers) : "");
  const std::string remedy =
      "Registers spill, or an array is indexed at run time; nvcc -Xptxas -v tells which. Allow more registers, keep "
      "fewer values live, or unroll the loops over the array.";
  return share >= 20 ? limit(evidence, remedy, std::min(share / 100, 1.0)) : fact(evidence, remedy);
}

// ---- Collectives ----

Finding message_size(Readings& of) { return of.timing() ? judge_message_size(*of.timing()) : std::nullopt; }

Finding channels(Readings& of) {
  // The blocks of other kernels that communicate, such as those on symmetric memory, are not channels.
  const std::string& function = of.result().launch.kernel.function;
  if (!function.starts_with("ncclDevKernel") && !function.starts_with("ncclKernel")) return std::nullopt;
  return judge_channels(of.result().launch.grid.volume(), of.find("launch__sm_count"));
}

// ---- Choosing a rule, and saying what it lacks ----

bool applies(const RuleInfo& rule, const Result& result, bool communicates) {
  using enum RuleInfo::Scope;
  if (rule.scope == kAnyWork) return true;
  if (rule.scope == kCollectives) return communicates;
  const bool is_one_kernel = result.workload == Workload::kKernel || result.workload == Workload::kNode;
  return !communicates && (is_one_kernel || rule.scope == kLocalWork);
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

const std::vector<RuleInfo>& list_rules() {
  using enum RuleInfo::Depth;
  using enum RuleInfo::Scope;
  static const std::vector<RuleInfo> all{
      // clang-format off
      {uncoalesced_access, kCause, kLocalWork, "UncoalescedGlobalAccess", {"MemoryCacheAccessPattern"},
       "global accesses that use little of each sector", {"MemoryWorkloadAnalysis_Tables", "SpeedOfLight"}, "uncoalesced accesses"},
      {bank_conflicts, kCause, kLocalWork, "SharedMemoryConflicts", {"UncoalescedSharedAccess"},
       "bank conflicts", {"MemoryWorkloadAnalysis_Tables", "SpeedOfLight"}, "bank conflicts"},
      {local_memory, kCause, kLocalWork, "LocalMemoryUsage", {},
       "register spills and arrays in local memory", {"MemoryWorkloadAnalysis"}, "local memory"},
      {divergence, kCause, kLocalWork, "ThreadDivergence", {},
       "warps whose threads are mostly idle", {"WarpStateStats"}, "divergence"},
      {bottleneck, kSaturation, kAnyWork, "SOLBottleneck", {"Compute", "Memory"},
       "the unit that is nearest its peak, or waiting for a peer", {"SpeedOfLight"}},
      {occupancy_limiter, kParallelism, kLocalKernels, "TheoreticalOccupancy", {"Occupancy"},
       "the resource that limits the warps on an SM", {"Occupancy", "LaunchStats"}, "low occupancy"},
      {launch_shape, kParallelism, kLocalKernels, "LaunchConfiguration", {},
       "too few blocks, a tail wave, or part of a warp", {"LaunchStats"}},
      {message_size, kParallelism, kCollectives, "CollectiveSize", {},
       "whether latency or bandwidth limits a message", {"SpeedOfLight"}},
      {channels, kSymptom, kCollectives, "CollectiveChannels", {},
       "the SMs that NCCL takes from compute", {"LaunchStats"}},
      {achieved_occupancy, kSymptom, kLocalKernels, "AchievedOccupancy", {"WorkloadImbalance"},
       "SMs that hold fewer warps than they could", {"Occupancy", "LaunchStats"}, "SMs that are part idle"},
      {dominant_stall, kSymptom, kAnyWork, "CPIStall", {"IssueSlotUtilization"},
       "what warps wait for most", {"WarpStateStats", "SchedulerStats"}, "stalled warps"},
      {roofline, kSymptom, kLocalWork, "SOLFPRoofline", {"FPInstructions"},
       "the position under the roofline", {"SpeedOfLight_RooflineChart"}},
      {busiest_pipe, kSymptom, kLocalWork, "HighPipeUtilization", {"SlowPipeLimiter"},
       "the busiest arithmetic pipe", {"ComputeWorkloadAnalysis"}},
      // clang-format on
  };
  return all;
}

bool communicates(const Result& result) {
  return !result.launch.nccl_calls.empty() || result.launch.kernel.function.starts_with("nccl") ||
         result.number(kCommunicatesMetric) == 1;
}

std::vector<Advice> advise(const Result& result, const std::optional<CollectiveTiming>& timing,
                           std::span<const std::string> chosen) {
  const KernelTraits traits = traits_of(result.launch.kernel.demangled);
  std::vector<Advice> all;
  std::optional<RuleInfo::Depth> explained;
  std::optional<double> headroom;
  for (const RuleInfo& rule : list_rules()) {
    if (!applies(rule, result, timing.has_value())) continue;
    Readings readings(result, traits, timing);
    const bool named = is_named(rule, chosen);
    Finding advice;
    try {
      advice = rule.check(readings);
    } catch (const Readings::Missing& missing) {
      // A rule that lacks its first metric was not asked for, and the page itself explains a metric that reads n/a.
      if (named || (!missing.is_first && result.find(missing.metric) == nullptr))
        advice = Advice{"", Advice::Kind::kLacking, why_lacking(rule, missing.metric, result)};
    }
    if (!advice) continue;
    if (rule.check == bottleneck) headroom = advice->saving;
    // The other rules' remedies are changes to the kernel's code, which only a library's authors would ask for.
    const bool is_out_of_reach = traits.is_library && !named && rule.check != bottleneck && rule.check != roofline;
    const bool is_effect = advice->kind == Advice::Kind::kLimit && explained.value_or(rule.depth) < rule.depth;
    if (advice->kind != Advice::Kind::kLacking && (is_out_of_reach || is_effect)) advice = fact(advice->evidence);
    if (advice->kind == Advice::Kind::kLimit || advice->is_near_peak) explained = explained.value_or(rule.depth);
    if (advice->kind == Advice::Kind::kLimit && advice->cause.empty()) advice->cause = rule.cause;
    if (advice->kind == Advice::Kind::kLimit && !advice->saving && !advice->is_near_peak) advice->saving = headroom;
    advice->rule = rule.id;
    if (named || chosen.empty()) all.push_back(std::move(*advice));
  }
  std::ranges::stable_sort(all, {}, &Advice::kind);
  return all;
}

}  // namespace prof
