#include <fmt/format.h>

#include <functional>
#include <map>
#include <tuple>

#include "base/text.h"
#include "metrics/rules.h"
#include "metrics/statistics.h"
#include "metrics/units.h"
#include "model/limits.h"
#include "model/step_model.h"
#include "report/analysis/conclusions.h"
#include "report/analysis/gate_view.h"
#include "report/analysis/lateness.h"

// docs/ranks.md explains this file's thresholds to users.
namespace prof {
namespace {

/// Ranks that share a GPU finish the same collective one time slice apart.
constexpr double kTimeSliceNs = 3e6;
constexpr double kLeastSlowdown = 1.1;
constexpr double kLeastSlowdownNs = 2000;
constexpr size_t kMostFindings = 3;

/// Findings are sorted by the time that they cost the job, the most first.
using Findings = std::multimap<double, std::string, std::greater<>>;

struct Arrivals {
  /// Lateness is also judged at each place in the step, as a slow data loader delays just one collective of each step.
  std::map<std::pair<std::string, WorkKey>, Lateness> by_place;
  std::map<std::string, Lateness> by_kernel;
  std::vector<double> skews;
  int64_t clock_error_ns = 0;
  size_t most_on_a_gpu = 1;
  uint64_t releases = 0;
  bool is_cut = false;  ///< Some process had more arrivals than it may record.
};

/// Compares the total duration of a rank's local kernels with that of the same kernels on the median rank.
struct GpuSpeed {
  std::string host;
  double own_ns = 0;
  double usual_ns = 0;
  size_t kernels = 0;
  size_t slower = 0;
};

std::string in_quotes(const std::string& kernel) { return "\"" + abridged(kernel, 80) + "\""; }

Arrivals read_arrivals(Store& store) {
  // A release takes its place in the step from the launches of its lowest rank.
  std::map<std::pair<std::string, int>, StepModel> steps;
  const auto place_of = [&](const std::vector<ArrivalRecord>& group) {
    uint64_t token = stable_hash(group.front().kernel);
    for (const ArrivalRecord& arrival : group) token = hash_pair(token, static_cast<uint64_t>(arrival.process.rank));
    const auto place = steps[{group.front().run, group.front().process.rank}].add(token);
    return place ? place->ahead(0) : 0;
  };
  store.for_each_release(place_of);  // This teaches the models the step, so that its first runs have places below.

  Arrivals arrivals;
  std::map<std::tuple<std::string, int, int>, uint64_t> recorded;
  store.for_each_release([&](const std::vector<ArrivalRecord>& group) {
    ++arrivals.releases;
    arrivals.by_kernel[group.front().kernel].add(group);
    arrivals.by_place[{group.front().kernel, place_of(group)}].add(group);
    std::map<std::string_view, size_t> on_gpu;
    for (const ArrivalRecord& arrival : group) {
      arrivals.clock_error_ns = std::max(arrivals.clock_error_ns, arrival.clock_error_ns);
      arrivals.most_on_a_gpu = std::max(arrivals.most_on_a_gpu, ++on_gpu[arrival.device_uuid]);
      arrivals.is_cut |=
          ++recorded[{arrival.run, arrival.process.rank, arrival.process.pid}] == limits::kArrivalRecords;
    }
  });
  for (const auto& [kernel, lateness] : arrivals.by_kernel)
    arrivals.skews.insert(arrivals.skews.end(), lateness.skews().begin(), lateness.skews().end());
  return arrivals;
}

std::string describe_lateness(const Lateness::Straggler& straggler, const std::string& kernel, bool at_one_place) {
  return fmt::format(
      "Rank {} on {} arrives {} late at {}{}, in {} of {} launches, which costs the others {}. {}", straggler.rank,
      straggler.host, format_time(straggler.late), in_quotes(kernel), at_one_place ? " at one place in the step" : "",
      straggler.times, straggler.launches, format_time(straggler.total),
      straggler.called_late >= straggler.late / 2
          ? "Its host makes the launch late, so look at what that process does before it."
          : "Its host is on time, but its GPU is still at earlier work: it is slower, or has more to do.");
}

void find_late_ranks(const Arrivals& arrivals, Findings& findings) {
  const auto others = static_cast<double>(arrivals.most_on_a_gpu - 1);
  const double least_host = others > 0 ? kTimeSliceNs : Lateness::kLeastLatenessNs;
  const double least = std::max(least_host, others * kTimeSliceNs);
  std::map<int, std::pair<double, std::string>> worst;
  const auto judge = [&](const Lateness& lateness, const std::string& kernel, bool at_one_place) {
    for (const Lateness::Straggler& straggler : lateness.stragglers(least, least_host)) {
      // If a rank is late at under half of a kernel's launches, a place in the step that explains most of that wins.
      const bool is_diluted = !at_one_place && 2 * straggler.times < straggler.launches;
      const double cost = is_diluted ? straggler.total / 2 : straggler.total;
      if (cost > worst[straggler.rank].first)
        worst[straggler.rank] = {cost, describe_lateness(straggler, kernel, at_one_place)};
    }
  };
  for (const auto& [kernel, lateness] : arrivals.by_kernel) judge(lateness, kernel, false);
  for (const auto& [place, lateness] : arrivals.by_place) {
    if (place.second != 0) judge(lateness, place.first, true);
  }
  for (auto& [rank, finding] : worst) findings.emplace(std::move(finding));
}

std::string explain_no_late_rank(const Arrivals& arrivals, bool any_gated) {
  std::optional<double> latest;
  std::pair<double, std::string> unsure;
  for (const auto& [kernel, lateness] : arrivals.by_kernel) {
    for (const Lateness::Rank& rank : lateness.ranks()) {
      if (!lateness.only_first_gates() && rank.launches >= Lateness::kLeastLaunches) {
        latest = std::max(latest.value_or(0), rank.late);
        continue;
      }
      unsure =
          std::max(unsure, {rank.late, fmt::format(" The widest gap was {}, for rank {} on {} at {}.",
                                                   format_time(rank.late), rank.rank, rank.host, in_quotes(kernel))});
    }
  }
  if (latest && arrivals.is_cut)
    return fmt::format("Only the first {} gated launches can be judged, and no rank is late in those.",
                       limits::kArrivalRecords);
  if (latest) {
    return fmt::format("No rank is late time after time: the largest median delay is {}, over the {} that were gated.",
                       format_time(*latest), counted(arrivals.releases, "launch", "launches"));
  }
  if (arrivals.by_kernel.empty()) {
    return any_gated ? "Arrivals are not known, as no two ranks met at a gate. Select launches that several ranks make."
                     : "Arrivals are not known, as no launch was gated. Give --lockstep-kernel-launch, or "
                       "--communicator shmem.";
  }
  if (unsure.second.empty()) {
    return "Arrivals are not known, as prof held the ranks up unequally between the gates. Select launches that the "
           "same ranks make.";
  }
  return "Too few launches were gated to tell a late rank from chance or start-up. That takes 4 or more: raise -c, or "
         "let the job run longer." +
         unsure.second;
}

void add_speeds(const std::vector<Result>& results, std::map<int, GpuSpeed>& speeds) {
  const auto is_comparable = [&](const Result& result) {
    return !communicates(result) && result.range_mode == RangeMode::kAuto && duration_of(result) &&
           result.launch.shape() == results.front().launch.shape();
  };
  if (results.size() < 2 || shares_gpu(results) || !std::all_of(results.begin(), results.end(), is_comparable)) return;
  std::vector<double> durations(results.size());
  std::ranges::transform(results, durations.begin(), [](const Result& result) { return *duration_of(result); });
  const double usual_ns = lower_median(durations);
  for (size_t i = 0; i < results.size(); ++i) {
    GpuSpeed& speed = speeds[results[i].process.rank];
    speed.host = results[i].process.host;
    speed.own_ns += durations[i];
    speed.usual_ns += usual_ns;
    ++speed.kernels;
    if (durations[i] > usual_ns + kLeastSlowdownNs) ++speed.slower;
  }
}

void find_slow_gpus(const std::map<int, GpuSpeed>& speeds, Findings& findings) {
  for (const auto& [rank, speed] : speeds) {
    if (speed.own_ns < kLeastSlowdown * speed.usual_ns || 4 * speed.slower < 3 * speed.kernels) continue;
    findings.emplace((speed.own_ns - speed.usual_ns) / static_cast<double>(speed.kernels),
                     fmt::format("The GPU of rank {} on {} is slow: it takes {:.2f} times as long as the median rank's "
                                 "over {} of the same shape. Compare its clocks and counts.",
                                 rank, speed.host, speed.own_ns / speed.usual_ns,
                                 counted(speed.kernels, "local kernel", "local kernels")));
  }
}

}  // namespace

std::optional<std::string> describe_latest_rank(Store& store) {
  Findings findings;
  find_late_ranks(read_arrivals(store), findings);
  if (findings.empty() || findings.begin()->second.empty()) return std::nullopt;
  return findings.begin()->second;
}

std::vector<std::string> judge_ranks(Store& store) {
  if (store.count() == 0 && store.has_trace())
    return {"This trace shows where the time went. To find a late rank, profile a collective with -c 20 in its place."};
  if (!store.has_several_ranks()) return {"The report has one rank, so there is nothing to compare."};
  const Arrivals arrivals = read_arrivals(store);
  bool is_shared = arrivals.most_on_a_gpu > 1;
  bool any_gated = false;
  std::map<int, GpuSpeed> speeds;
  store.for_each_gate([&](const std::vector<Result>& results) {
    add_speeds(results, speeds);
    is_shared = is_shared || shares_gpu(results);
    any_gated = any_gated || results.front().gate;
  });
  Findings findings;
  find_slow_gpus(speeds, findings);
  const size_t slow_gpus = findings.size();
  find_late_ranks(arrivals, findings);

  const auto has_ungated_launches = [&](const Coverage& process) { return process.launches > arrivals.releases; };
  std::vector<std::string> lines;
  for (const auto& [cost, text] : findings) {
    if (lines.size() < kMostFindings) lines.push_back(text);
  }
  if (findings.size() > kMostFindings)
    lines.push_back(fmt::format("{} more such findings cost less.", findings.size() - kMostFindings));
  if (findings.size() == slow_gpus) lines.push_back(explain_no_late_rank(arrivals, any_gated));
  if (arrivals.is_cut) {
    lines.push_back(
        fmt::format("Arrivals were recorded for the first {} gated launches of a rank, and not for later ones. "
                    "Give -s to skip ahead, or gate fewer kernels with -k.",
                    limits::kArrivalRecords));
  } else if (arrivals.releases > 0 && std::ranges::any_of(store.coverages(), has_ungated_launches)) {
    lines.emplace_back(
        "Only the launches before each piece of work had its result were gated and judged. For later ones, give -s or "
        "-c.");
  }
  if (is_shared) {
    lines.emplace_back("Ranks share a GPU, so their durations are time-sliced, and say nothing about a real job.");
  } else if (speeds.empty()) {
    lines.emplace_back("The GPUs' speeds are not compared, as no local kernel was timed on several ranks.");
  } else if (slow_gpus == 0) {
    lines.emplace_back("No GPU is slower than the others on the local kernels.");
  }
  if (!arrivals.skews.empty()) {
    lines.push_back(fmt::format(
        "The ranks made their launches within {} of each other, in the median{}.", format_time(median(arrivals.skews)),
        arrivals.clock_error_ns > 0
            ? ", by clocks that agree to " + format_time(static_cast<double>(arrivals.clock_error_ns))
            : ""));
  }
  if (store.has_simulated_results()) lines.emplace_back(kSimulatedRemark);
  return lines;
}

}  // namespace prof
