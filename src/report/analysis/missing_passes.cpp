#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "metrics/variation.h"
#include "report/analysis/conclusions.h"

namespace prof {
namespace {

constexpr size_t kMostKernels = 5;

/// What the partial results of one kernel lack, over all ranks.
struct MissingPasses {
  std::vector<int> ranks;  ///< A rank is listed once for each of its partial results.
  uint64_t launches = 0;
  uint32_t passes = 0;
  bool shared = false;
  std::string note;
  std::string unrepeated_range;
  std::string mode;
  std::string reason;
};

}  // namespace

std::vector<std::string> describe_missing_passes(Store& store) {
  std::map<std::string, MissingPasses> by_kernel;
  // Ranks that share a GPU take turns with its counters, so the passes that they lack at one gate add up.
  std::map<std::tuple<std::string, uint64_t, std::string>, uint64_t> queues;
  const auto add_partial = [&](const Result& result) {
    MissingPasses& missing = by_kernel[result.launch.kernel.function];
    const uint64_t own = result.passes_total - std::min(result.passes_done, result.passes_total);
    const uint64_t needed = result.gate ? queues[{result.run, *result.gate, result.device.uuid}] += own : own;
    missing.ranks.push_back(result.process.rank);
    missing.launches = std::max(missing.launches, needed);
    missing.passes = result.passes_total;
    missing.mode = result.replay_mode;
    if (!result.replay_reason.empty()) missing.reason = result.replay_reason;
    missing.shared = missing.shared || needed > own;
    if (!result.note.empty()) missing.note = result.note;
    if (result.launch.position > 0 && result.passes_done <= 1 && !result.launch.nvtx_stack.empty())
      missing.unrepeated_range = result.launch.nvtx_stack.back().name;
  };
  store.for_each(add_partial, /*unfinished_only=*/true);

  std::vector<std::string> lines;
  for (const auto& [kernel, missing] : by_kernel) {
    if (lines.size() == kMostKernels) {
      lines.push_back(counted(by_kernel.size() - kMostKernels, "more kernel has", "more kernels have") +
                      " partial results.");
      break;
    }
    const std::string results =
        counted(missing.ranks.size(), "partial result", "partial results") + " on " + rank_list(missing.ranks);
    if (missing.launches == 0 || (missing.mode != "spread" && missing.mode != "range")) {
      lines.push_back(
          fmt::format("\"{}\" has {}{}.", kernel, results, missing.note.empty() ? "" : ": " + missing.note));
      continue;
    }
    const bool is_range = missing.mode == "range";
    std::string line = fmt::format("\"{}\" needed {} to complete {} ({} each{}).", kernel,
                                   is_range ? counted(missing.launches, "more recurrence", "more recurrences")
                                            : counted(missing.launches, "more launch", "more launches"),
                                   results, counted(missing.passes, "pass", "passes"),
                                   missing.shared ? ", taken in turns on a shared GPU" : "");
    if (!missing.note.empty()) line += " Its last launch went unmeasured: " + missing.note + ".";
    if (!missing.reason.empty()) line += " It was not replayed on the spot, because " + missing.reason + ".";
    if (missing.reason == kCaptureReplayReason) {
      line += " Capture for longer, or fewer metrics.";
    } else {
      line += is_range ? " --replay-mode app-range measures a range that does not recur."
                       : " --replay-mode application measures a launch that does not recur.";
    }
    if (!missing.unrepeated_range.empty()) {
      line += " Each launch within the NVTX range \"" + missing.unrepeated_range +
              "\" counts as different work until the host waits for the GPU; if that range spans a loop, give -c.";
    }
    lines.push_back(std::move(line));
  }
  if (const uint64_t mixed = store.count_lacking(kPassesDisagree); mixed > 0) {
    lines.push_back("The passes of " + counted(mixed, "result", "results") +
                    " could not be made to agree, so the values that combine them read n/a.");
  }
  return lines;
}

std::optional<std::string> describe_coverage(Store& store) {
  uint64_t launches = 0;
  std::set<uint64_t> steps;
  for (const Coverage& coverage : store.coverages()) {
    launches += coverage.launches;
    if (coverage.step_launches > 0) steps.insert(coverage.step_launches);
  }
  if (launches == 0) return std::nullopt;
  const uint64_t covered = std::min(store.covered_launches(), launches);
  std::string line = "The selected launches were too few, or too irregular, to count as a step.";
  if (!steps.empty()) {
    line = fmt::format("The job repeats a step of {}{}.", steps.size() > 1 ? fmt::format("{} to ", *steps.begin()) : "",
                       counted(*steps.rbegin(), "selected launch", "selected launches"));
  }
  line += fmt::format(" Complete results stand for {} of the {} on all ranks.", covered,
                      counted(launches, "launch", "launches"));
  if (covered < launches) {
    line += steps.empty() ? " To measure the others, select them with -k and -c."
                          : " Launches outside the step, as in start-up, may have none; select those with -k and -c.";
  }
  return line;
}

}  // namespace prof
