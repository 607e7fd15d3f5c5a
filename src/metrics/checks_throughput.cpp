// These rules are about how busy the GPU's units are, and what the warps wait for.

#include <fmt/format.h>

#include <algorithm>

#include "metrics/checks.h"

namespace prof::checks {
namespace {

constexpr double kSaturatedPct = 60;

struct Stall {
  const char* name;
  const char* means;
  const char* remedy;
};

constexpr Stall kStalls[] = {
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

}  // namespace

Finding bottleneck(Readings& of) {
  const auto busiest = std::max(of.find("sm__throughput.avg.pct_of_peak_sustained_elapsed"),
                                of.find("gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed"));
  if (of.communicates() && busiest.value_or(0) < kSaturatedPct) {
    return fact(
        "This kernel waits for other ranks. Its duration includes that wait, and its polling counts as instructions "
        "and memory traffic, so low throughputs here do not mean a memory problem.",
        "Compare its duration across the ranks: the shortest is nearest to its real cost.");
  }
  const double compute = of["sm__throughput.avg.pct_of_peak_sustained_elapsed"];
  const double memory = of["gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed"];
  const std::string figures = fmt::format("memory is at {:.0f}% of its peak and the SMs at {:.0f}%.", memory, compute);
  if (std::max(compute, memory) < kSaturatedPct) {
    return fact(
        "No unit is near its peak, so latency or too little work limits it: " + figures,
        of.find("smsp__average_warp_latency_per_inst_issued.ratio") ? "" : "--set full shows what the warps wait for.");
  }
  if (compute > memory) {
    return limit(
        "Arithmetic limits it: " + figures,
        "Execute fewer instructions, or cheaper ones: a lower precision, fused multiply-adds, or the tensor cores.");
  }
  const double dram = of["gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed"];
  const double l2 = of["lts__throughput.avg.pct_of_peak_sustained_elapsed"];
  const char* unit = dram >= 0.9 * memory ? "DRAM" : l2 >= 0.9 * memory ? "L2" : "L1 and shared memory";
  return limit(fmt::format("The bandwidth of {} limits it: {}", unit, figures),
               "Move fewer bytes: use a narrower type, reuse what is loaded, or fuse it with the kernels that make and "
               "use its data.");
}

Finding roofline(Readings& of) {
  const double single = of["derived__flop_single"];
  const double twice = of["derived__flop_double"];
  if (single + twice == 0) return std::nullopt;
  const std::string stem = single >= twice ? "derived__flop_single" : "derived__flop_double";
  const double peak = of[stem + "_peak_per_second"];
  const double intensity = of[stem + "_per_dram_byte"];
  const double bandwidth = of["derived__dram_peak_bytes_per_second"];
  const double roof = std::min(peak, intensity * bandwidth);
  const bool sloped = roof < peak;
  return fact(
      fmt::format("It does {:.3g} {} operations for each byte of DRAM traffic, and the ridge is at {:.3g}, so its roof "
                  "is {}. It reaches {:.0f}% of that roof.",
                  intensity, single >= twice ? "FP32" : "FP64", peak / bandwidth,
                  sloped ? "the DRAM's bandwidth" : "the arithmetic peak", 100 * of[stem + "_per_second"] / roof),
      sloped ? "Only more operations for each byte raise that roof." : "");
}

Finding busiest_pipe(Readings& of) {
  std::pair<double, std::string> busiest;
  for (const auto& [pipe, name] :
       {std::pair{"alu", "integer and logic"}, {"fma", "FP32"}, {"fp64", "FP64"}, {"tensor", "tensor"}}) {
    busiest =
        std::max(busiest, {of[fmt::format("sm__pipe_{}_cycles_active.avg.pct_of_peak_sustained_active", pipe)], name});
  }
  busiest = std::max(busiest, {of["sm__inst_executed_pipe_xu.avg.pct_of_peak_sustained_active"], "special-function"});
  if (busiest.first < kSaturatedPct) return std::nullopt;
  return fact(fmt::format("The {} pipe is busy in {:.0f}% of the active cycles.", busiest.second, busiest.first),
              "Only less work for that pipe makes the kernel faster.");
}

Finding dominant_stall(Readings& of) {
  const double cycles = of["smsp__average_warp_latency_per_inst_issued.ratio"];
  const double issuing = of["smsp__issue_active.avg.pct_of_peak_sustained_active"];
  const auto cycles_in = [&](const Stall& stall) {
    return of.find(fmt::format("smsp__average_warps_issue_stalled_{}_per_issue_active.ratio", stall.name)).value_or(0);
  };
  const Stall& worst = *std::ranges::max_element(kStalls, {}, cycles_in);
  if (issuing >= kSaturatedPct || cycles_in(worst) < 0.3 * cycles || cycles <= 0) return std::nullopt;
  const std::string share = fmt::format("Warps spend {:.1f} of the {:.1f} cycles between two instructions",
                                        std::min(cycles_in(worst), cycles), cycles);
  if (of.communicates())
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
               "Arrange the data so that neighbouring threads take the same branches and loop equally often.");
}

}  // namespace prof::checks
