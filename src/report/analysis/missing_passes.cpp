#include "report/analysis/missing_passes.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/text.h"
#include "metrics/variation.h"

namespace prof {
namespace {

constexpr size_t kMostKernels = 5;

struct MissingPasses {
  std::vector<int> ranks;
  uint64_t results = 0;
  uint64_t launches = 0;
  uint32_t passes = 0;
  bool shared = false;
  std::string note;
  std::string unrepeated_range;
  std::string mode;
  std::string reason;
};

}  // namespace

std::vector<std::string> describe_shortfall(Store& store) {
  std::map<std::string, MissingPasses> by_kernel;
  // Ranks that share a GPU take turns, so what they lack at one gate adds up.
  std::map<std::tuple<std::string, uint64_t, std::string>, uint64_t> queues;
  store.for_each(
      [&](const Result& result) {
        MissingPasses& shortfall = by_kernel[result.launch.kernel.function];
        const uint64_t own = result.passes_total - std::min(result.passes_done, result.passes_total);
        const uint64_t needed = result.gate ? queues[{result.run, *result.gate, result.device.uuid}] += own : own;
        shortfall.ranks.push_back(result.process.rank);
        ++shortfall.results;
        shortfall.launches = std::max(shortfall.launches, needed);
        shortfall.passes = result.passes_total;
        shortfall.mode = result.replay_mode;
        if (!result.replay_reason.empty()) shortfall.reason = result.replay_reason;
        shortfall.shared = shortfall.shared || needed > own;
        if (!result.note.empty()) shortfall.note = result.note;
        if (result.launch.position > 0 && result.passes_done <= 1 && !result.launch.nvtx_stack.empty()) {
          shortfall.unrepeated_range = result.launch.nvtx_stack.back().name;
        }
      },
      true);

  std::vector<std::string> lines;
  for (const auto& [kernel, shortfall] : by_kernel) {
    if (lines.size() == kMostKernels) {
      lines.push_back(counted(by_kernel.size() - kMostKernels, "more kernel has", "more kernels have") +
                      " partial results.");
      break;
    }
    if (shortfall.launches == 0 || (shortfall.mode != "spread" && shortfall.mode != "range")) {
      lines.push_back(fmt::format("\"{}\" has {} on {}{}.", kernel,
                                  counted(shortfall.results, "partial result", "partial results"),
                                  rank_list(shortfall.ranks), shortfall.note.empty() ? "" : ": " + shortfall.note));
      continue;
    }
    const bool is_range = shortfall.mode == "range";
    std::string line = fmt::format("\"{}\" needed {} to complete {} on {} ({} each{}).", kernel,
                                   is_range ? counted(shortfall.launches, "more recurrence", "more recurrences")
                                            : counted(shortfall.launches, "more launch", "more launches"),
                                   counted(shortfall.results, "partial result", "partial results"),
                                   rank_list(shortfall.ranks), counted(shortfall.passes, "pass", "passes"),
                                   shortfall.shared ? ", taken in turns on a shared GPU" : "");
    if (!shortfall.note.empty()) line += " Its last launch went unmeasured: " + shortfall.note + ".";
    if (!shortfall.reason.empty()) line += " It was not replayed on the spot, because " + shortfall.reason + ".";
    line += is_range ? " --replay-mode app-range measures a range that does not recur."
                     : " --replay-mode application measures a launch that does not recur.";
    if (!shortfall.unrepeated_range.empty()) {
      line += " Each launch within the NVTX range \"" + shortfall.unrepeated_range +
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
