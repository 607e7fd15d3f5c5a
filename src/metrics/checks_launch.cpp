// These rules are about how a launch fills the GPU.

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "metrics/checks.h"

namespace prof::checks {
namespace {

constexpr double kWarpSize = 32;

}  // namespace

Finding occupancy_limiter(Readings& of) {
  const double occupancy = of["sm__maximum_warps_per_active_cycle_pct"];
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
  if (achieved >= 0.6 * possible || of["launch__waves_per_multiprocessor"] < 1) return std::nullopt;
  return limit(
      fmt::format("The SMs hold {:.0f}% of their warps on average, where they could hold {:.0f}%.", achieved, possible),
      "Even out the work of the warps and blocks, or give very short blocks more to do.");
}

Finding launch_shape(Readings& of) {
  const double grid = of["launch__grid_size"];
  const double sms = of["launch__sm_count"];
  if (grid < 0.8 * sms)
    return limit(fmt::format("The grid has {:.0f} blocks for {:.0f} SMs.", grid, sms),
                 "Split the work into more blocks, or run other kernels beside it.");
  const double block = of["launch__block_size"];
  if (const double slots = kWarpSize * std::ceil(block / kWarpSize); block < 0.8 * slots) {
    return limit(
        fmt::format("Blocks of {:.0f} threads leave {:.0f} lanes of their last warp idle.", block, slots - block),
        "Use a multiple of 32 threads.");
  }
  const double waves = of["launch__waves_per_multiprocessor"];
  const double idle = 1 - waves / std::ceil(waves);
  if (waves <= 1 || idle < 0.2) return std::nullopt;
  return limit(
      fmt::format("The grid takes {:.2f} waves, so its tail wave leaves up to {:.0f}% of the kernel's time unused.",
                  waves, 100 * idle),
      fmt::format("Use a multiple of {:.0f} blocks, or many more and shorter ones.", grid / waves));
}

}  // namespace prof::checks
