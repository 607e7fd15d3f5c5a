#include "report/steps/step_verdict.h"

#include <fmt/format.h>

#include <cmath>
#include <set>

#include "base/text.h"
#include "metrics/units.h"

namespace prof {
namespace {

std::string some_ranks(const JobSteps& job, const std::vector<size_t>& indices) {
  constexpr size_t kLongestList = 28;
  const std::vector<int> numbers = rank_numbers(job, indices);
  std::string list = rank_list(numbers);
  if (list.size() <= kLongestList) return list;
  return fmt::format("{}, ... ({} in all)", list.substr(0, list.rfind(',', kLongestList)), numbers.size());
}

/// Without a step, there is only a share of the time to speak of.
std::string amount(const JobSteps& job, double nanoseconds) {
  const double percent = 100 * nanoseconds / job.step_ns;
  if (!job.has_step) return fmt::format("{:.0f}% of the time", percent);
  return fmt::format("{} a step ({:.0f}%)", format_time(nanoseconds), percent);
}

const char* headline_of(Cause cause) {
  switch (cause) {
    case Cause::kLateHost:
      return "its host is late";
    case Cause::kIdle:
      return "its GPU idles, most likely for a late host";
    case Cause::kStreamWaits:
      return "its streams wait, with work launched";
    case Cause::kMoreLaunches:
    case Cause::kMoreInstructions:
      return "it has more work";
    case Cause::kHeavyStage:
      return "its pipeline stage has more work";
    case Cause::kLongerKernels:
      return "it most likely has more work";
    case Cause::kSlowerKernels:
      return "it does the same work more slowly";
    case Cause::kLongerCompute:
      break;
  }
  return "it computes for longer";
}

std::string describe_finding(const JobSteps& job, const StepFinding& finding) {
  const RankSteps& rank = job.ranks[finding.ranks.front()];
  const std::vector<size_t> rest(finding.ranks.begin() + 1, finding.ranks.end());
  return fmt::format(
      "rank {}{} holds the others up by about {}: {}{}.", rank.owner.process.rank,
      rest.empty() ? "" : ", like " + some_ranks(job, rest) + ",", amount(job, finding.cost_ns),
      headline_of(finding.comparison.cause),
      finding.late_steps ? fmt::format(" in {} of {} steps", *finding.late_steps, rank.steps.size()) : "");
}

std::string reason_for_compute(const JobSteps& job, const PeerComparison& found) {
  const std::string kernel = found.kernel ? abridged((*job.ranks[found.peer].names)[*found.kernel].name, 48) : "";
  const double slower = 100 * (found.slowdown - 1);
  switch (found.cause) {
    case Cause::kMoreLaunches:
      return fmt::format("It launches more or larger kernels, above all {}.", kernel);
    case Cause::kHeavyStage:
      return fmt::format("So does its whole stage, above all in {}. Move layers to the other stages.", kernel);
    case Cause::kLongerKernels:
      return fmt::format("The launches are the same, and only {} of {} kernels take longer, above all {}.",
                         found.slower_kernels, found.kernels, kernel);
    case Cause::kMoreInstructions:
      return fmt::format("The launches are the same, but run about {:.0f}% more instructions, above all in {}.",
                         100 * (found.instruction_ratio.value_or(1) - 1), kernel);
    case Cause::kSlowerKernels:
      if (const auto clocks = found.sm_clocks_hz; clocks && clocks->first < 0.97 * clocks->second) {
        return fmt::format(
            "The same launches take {:.0f}% longer for about {:.0f}% of the instructions, as its SMs run at {:.2f} GHz "
            "and not {:.2f}. Check that GPU's power limit and temperature.",
            slower, 100 * found.instruction_ratio.value_or(1), clocks->first / 1e9, clocks->second / 1e9);
      }
      if (found.instruction_ratio) {
        return fmt::format(
            "The same launches take {:.0f}% longer for about {:.0f}% of the instructions. Check that "
            "GPU's clocks, temperature and other users.",
            slower, 100 * *found.instruction_ratio);
      }
      return fmt::format(
          "The same launches take {:.0f}% longer ({} of {} kernels). Durations cannot tell a slow GPU "
          "from more data in each launch; --set pmsampling can.",
          slower, found.slower_kernels, found.kernels);
    default:
      return "The trace does not show why.";
  }
}

std::string path_of_waiting(const JobSteps& job, const StepFinding& finding) {
  const RankSteps& rank = job.ranks[finding.ranks.front()];
  std::string text = "It directly delays " + some_ranks(job, finding.waiters);
  if (finding.late_at) {
    const EventName& name = (*rank.names)[rank.works[*finding.late_at].work.name];
    text += ", mostly at the " + abridged(name.operation.empty() ? name.name : name.detail, 64);
  }
  text += fmt::format(". {:.0f}% of all waiting leads back to {}", 100 * finding.share_of_waiting,
                      finding.ranks.size() > 1 ? "these ranks" : "it");
  if (finding.passed_on >= 0.05 && job.ranks.size() > 2)
    text += fmt::format(", {:.0f}% of that through other ranks", 100 * finding.passed_on);
  return text + ".";
}

std::string moving_delay(const JobSteps& job, const MovingDelay& delay) {
  return fmt::format("the slowest rank changes from step to step, which costs about {}: {}.",
                     amount(job, delay.cost_ns), delay.is_compute ? "the work is uneven" : "the GPUs idle by turns");
}

std::string why_no_straggler(const JobSteps& job) {
  const auto communicates = [](const RankSteps& rank) { return !rank.exchanges.empty() && rank.steps.size() >= 2; };
  if (job.ranks.empty()) return "the trace has too little GPU work to judge.";
  if (job.ranks.size() == 1) return "the trace is of one GPU, so there are no ranks to compare.";
  if (job.waiting.exchanges == 0)
    return "the ranks run no collective that prof knows, so it sees none wait for another.";
  if (std::ranges::count_if(job.ranks, communicates) < 2) return "the trace has too few steps or ranks to compare.";
  if (2 * job.waiting.matched < job.waiting.exchanges)
    return "the collectives cannot be matched across the ranks, so it is not known who waits for whom.";
  if (!job.has_step && job.waiting.matched < size_t{StepPlan::kSlices} * job.ranks.size())
    return "the trace has too few collectives to say who holds the others up.";
  if (job.waiting.lacks_ranks()) {
    return fmt::format("none of the {} traced ranks holds the others up by more than {}, but an untraced one may.",
                       job.ranks.size(), amount(job, job.stragglers.least_ns));
  }
  if (job.sharing.most_on_a_gpu > 1 && job.stragglers.least_ns >= job.step_ns) {
    return fmt::format("no rank holds the others up by more than {}, but turns on a shared GPU hide any shorter delay.",
                       format_time(job.stragglers.least_ns));
  }
  return fmt::format("no rank holds the others up by more than {}.", amount(job, job.stragglers.least_ns));
}

}  // namespace

std::string evidence_for(const JobSteps& job, const StepFinding& finding) {
  const PeerComparison& found = finding.comparison;
  const bool idles = is_idling(found.cause);
  const double more_ns = idles ? found.more_idle_ns : found.more_compute_ns;
  const char* verb = idles ? "idles" : "computes";
  const std::string& host = job.ranks[finding.ranks.front()].owner.process.host;
  std::string text = finding.late_steps ? fmt::format("In those steps its GPU, on {}, {} {} longer than in its others.",
                                                      host, verb, format_time(more_ns))
                                        : fmt::format("Its GPU, on {}, {} {} longer than that of rank {}.", host, verb,
                                                      job.has_step ? format_time(more_ns) : amount(job, more_ns),
                                                      job.ranks[found.peer].owner.process.rank);
  if (!idles) return text + " " + reason_for_compute(job, found);
  return text + (found.cause == Cause::kStreamWaits ? " Look for events, host functions or other users of that GPU."
                                                    : " Look at its data loading and other CPU work.");
}

const char* kind_of(Cause cause) {
  if (cause == Cause::kStreamWaits) return "stream waits";
  if (is_idling(cause)) return "late host";
  if (cause == Cause::kSlowerKernels) return "slower";
  return cause == Cause::kLongerCompute ? "longer compute" : "more work";
}

std::vector<int> rank_numbers(const JobSteps& job, const std::vector<size_t>& indices) {
  std::set<int> numbers;
  for (const size_t index : indices) numbers.insert(job.ranks[index].owner.process.rank);
  return {numbers.begin(), numbers.end()};
}

std::vector<std::string> verdict_on(const JobSteps& job) {
  constexpr size_t kMostNamed = 2;
  if (!job.has_trace) return {"Verdict: none, as the report has no trace."};
  const auto& [findings, moving, unseen, least_ns] = job.stragglers;
  std::vector<std::string> lines;
  const bool moving_leads = findings.empty();
  if (moving && moving_leads) {
    lines.push_back("Verdict: nobody is always late, but " + moving_delay(job, *moving));
    lines.push_back(fmt::format("{} ranks have been the slowest.{}", moving->ranks,
                                moving->is_compute ? " Sequences of unequal length and uneven routing do this." : ""));
  }
  for (size_t i = 0; i < std::min(findings.size(), kMostNamed); ++i) {
    const bool leads = lines.empty();
    lines.push_back((leads ? "Verdict: " : "Also, ") + describe_finding(job, findings[i]));
    if (!leads) continue;
    lines.push_back(evidence_for(job, findings[i]));
    lines.push_back(path_of_waiting(job, findings[i]));
  }
  if (findings.size() > kMostNamed) lines.back() += " --page steps --json has further ranks.";
  if (moving && !moving_leads) lines.push_back("Also, " + moving_delay(job, *moving));
  if (lines.empty()) {
    const bool lacks_step = !job.has_step && !job.ranks.empty();
    lines.push_back((lacks_step ? "Verdict: no step repeats, and " : "Verdict: ") + why_no_straggler(job));
    if (unseen) {
      lines.push_back(
          fmt::format("But rank {} computes {} longer while the others idle. They may wait for it on the CPU, as "
                      "in MPI, which a trace does not show.",
                      job.ranks[unseen->rank].owner.process.rank, amount(job, unseen->more_compute_ns)));
    }
  }
  return lines;
}

std::vector<std::string> remarks_on(const JobSteps& job) {
  std::vector<std::string> remarks;
  const auto with_likeness = [&](Likeness likeness) {
    std::vector<size_t> found;
    for (size_t i = 0; i < job.ranks.size(); ++i) {
      if (job.ranks[i].likeness == likeness) found.push_back(i);
    }
    return found;
  };
  if (!job.sharing.ranks.empty()) {
    const std::string who = some_ranks(job, job.sharing.ranks);
    remarks.push_back((job.sharing.is_certain
                           ? fmt::format("Some ranks share a GPU ({})", who)
                           : fmt::format("Some ranks may share a GPU ({} have one host and device number)", who)) +
                      ". They then take turns, and times and bandwidths include the others' turns. Those fall on a few "
                      "launches, so a mean can be far above the median.");
  }
  if (job.has_step && with_likeness(Likeness::kNoStep).empty()) {
    double mean_ns = 0;
    for (const RankSteps& rank : job.ranks)
      mean_ns += rank.steady_ns() / static_cast<double>(rank.steps.size() * job.ranks.size());
    if (std::abs(mean_ns - job.step_ns) > 0.15 * job.step_ns)
      remarks.push_back(
          fmt::format("The steps vary: their mean is {}, and the shares are of that.", format_time(mean_ns)));
  }
  if (!job.has_step && !job.ranks.empty()) {
    remarks.emplace_back(
        "No step was found, as no sequence of launches repeats for long. The times are sums over the "
        "trace, from its first collective on if it has one.");
  } else if (const auto stepless = with_likeness(Likeness::kNoStep); !stepless.empty()) {
    remarks.push_back(fmt::format("No step was found on {}.", some_ranks(job, stepless)));
  }
  if (job.has_step && !with_likeness(Likeness::kCollectives).empty()) {
    remarks.emplace_back(
        "The kernels vary, so a step here is what the collectives repeat. That may be a single layer.");
  } else if (job.has_step && !with_likeness(Likeness::kNames).empty()) {
    remarks.emplace_back("The kernels' grids vary from step to step, so the steps were found by names alone.");
  }
  if (job.ranks.size() > 1 && 10 * job.waiting.matched < 9 * job.waiting.exchanges) {
    remarks.push_back(fmt::format("Only {} of {} communication kernels could be matched with another rank's.",
                                  job.waiting.matched, job.waiting.exchanges));
  }
  if (job.waiting.lacks_ranks())
    remarks.emplace_back("The trace lacks some ranks of the collectives, so the waiting for those is not known.");
  if (job.lacks_work)
    remarks.emplace_back("The filters have left work out of the trace. A GPU that seems to idle may have run that.");
  const auto has_most = [](const RankSteps& rank) { return rank.steps.size() == StepPlan::kMostSteps; };
  if (job.is_cut_short || std::ranges::any_of(job.ranks, has_most))
    remarks.emplace_back("A process has too many events or steps, so its later ones are left out.");
  return remarks;
}

}  // namespace prof
