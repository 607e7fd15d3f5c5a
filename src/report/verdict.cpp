#include "report/verdict.h"

#include <fmt/format.h>

#include <functional>
#include <map>
#include <set>

#include "metrics/statistics.h"
#include "model/text.h"
#include "report/gate_view.h"
#include "report/lateness.h"

// docs/ranks.md gives these thresholds.
namespace prof {
namespace {

constexpr size_t kLeastLaunches = 3;
/// What a busy host's scheduler adds to an arrival by chance.
constexpr double kLeastLatenessNs = 500e3;
constexpr double kLeastSlowdown = 1.1;
constexpr double kLeastSlowdownNs = 2000;
constexpr size_t kMostFindings = 3;

/// By how much time they cost, the most first.
using Findings = std::multimap<double, std::string, std::greater<>>;

struct Arrivals {
  std::map<std::string, Lateness> by_kernel;
  std::vector<double> skews;
  int64_t clock_error_ns = 0;
  bool shares_gpu = false;
};

/// A rank's local kernels beside the same on the median rank.
struct Pace {
  std::string host;
  double own_ns = 0;
  double usual_ns = 0;
  size_t kernels = 0;
  size_t slower = 0;
};

std::string in_quotes(const std::string& kernel) { return "\"" + abridged(kernel, 80) + "\""; }

Arrivals read_arrivals(Store& store) {
  Arrivals arrivals;
  store.for_each_meeting([&](const std::vector<Passage>& meeting) {
    arrivals.by_kernel[meeting.front().kernel].add(meeting);
    std::set<std::string_view> devices;
    for (const Passage& passage : meeting) {
      arrivals.clock_error_ns = std::max(arrivals.clock_error_ns, passage.clock_error_ns);
      arrivals.shares_gpu = !devices.insert(passage.device_uuid).second || arrivals.shares_gpu;
    }
  });
  for (const auto& [kernel, lateness] : arrivals.by_kernel)
    arrivals.skews.insert(arrivals.skews.end(), lateness.skews().begin(), lateness.skews().end());
  return arrivals;
}

std::string describe_lateness(const Lateness::Rank& rank, const std::string& kernel) {
  return fmt::format(
      "Rank {} on {} arrives {} late at {}, and is the last in {} of {} launches. {}", rank.rank, rank.host,
      format_time(rank.late), in_quotes(kernel), rank.times_last, rank.launches,
      rank.called_late >= rank.late / 2
          ? "Its host makes the launch late, so look at what that process does before it."
          : "Its host is on time, but its GPU is still at earlier work: it is slower, or has more to do.");
}

/// Returns what to say if there is nothing to find.
std::string find_late_ranks(const Arrivals& arrivals, Findings& findings) {
  std::map<int, std::pair<double, std::string>> worst;
  std::optional<double> latest;
  std::pair<double, std::string> unsure;
  for (const auto& [kernel, lateness] : arrivals.by_kernel) {
    for (const Lateness::Rank& rank : lateness.ranks()) {
      if (lateness.only_first_gates() || rank.launches < kLeastLaunches) {
        unsure =
            std::max(unsure, {rank.late, fmt::format(" The widest gap was {}, for rank {} on {} at {}.",
                                                     format_time(rank.late), rank.rank, rank.host, in_quotes(kernel))});
        continue;
      }
      latest = std::max(latest.value_or(0), rank.late);
      const double least = std::max(kLeastLatenessNs, 4 * rank.clock_error);
      if (rank.late < least || rank.usually_late < std::max(least, rank.late / 2)) continue;
      worst[rank.rank] = std::max(worst[rank.rank], {rank.late, describe_lateness(rank, kernel)});
    }
  }
  for (auto& [rank, finding] : worst) findings.emplace(std::move(finding));
  if (latest) return "No rank is late time after time: the largest median delay is " + format_time(*latest) + ".";
  if (arrivals.by_kernel.empty())
    return "Arrivals are not known, as no launch was gated. Give --lockstep-kernel-launch, or --communicator shmem.";
  if (unsure.second.empty()) {
    return "Arrivals are not known, as prof held the ranks up unequally between the gates. Select launches that the "
           "same ranks make.";
  }
  return "Too few launches were gated to tell a late rank from chance or start-up; raise -c to 4 or more." +
         unsure.second;
}

void add_paces(const std::vector<Result>& results, std::map<int, Pace>& paces) {
  const auto is_comparable = [&](const Result& result) {
    return !communicates(result) && result.range_mode == RangeMode::kAuto && duration_of(result) &&
           result.launch.shape() == results.front().launch.shape();
  };
  if (results.size() < 2 || shares_gpu(results) || !std::all_of(results.begin(), results.end(), is_comparable)) return;
  std::vector<double> durations(results.size());
  std::transform(results.begin(), results.end(), durations.begin(),
                 [](const Result& result) { return duration_of(result).value_or(0); });
  const double usual_ns = lower_median(durations);
  for (size_t i = 0; i < results.size(); ++i) {
    Pace& pace = paces[results[i].process.rank];
    pace.host = results[i].process.host;
    pace.own_ns += durations[i];
    pace.usual_ns += usual_ns;
    ++pace.kernels;
    if (durations[i] > usual_ns + kLeastSlowdownNs) ++pace.slower;
  }
}

void find_slow_gpus(const std::map<int, Pace>& paces, Findings& findings) {
  for (const auto& [rank, pace] : paces) {
    if (pace.own_ns < kLeastSlowdown * pace.usual_ns || 4 * pace.slower < 3 * pace.kernels) continue;
    findings.emplace((pace.own_ns - pace.usual_ns) / static_cast<double>(pace.kernels),
                     fmt::format("The GPU of rank {} on {} is slow: it takes {:.2f} times as long as the median rank's "
                                 "over {} of the same shape. Compare its clocks and counts.",
                                 rank, pace.host, pace.own_ns / pace.usual_ns,
                                 counted(pace.kernels, "local kernel", "local kernels")));
  }
}

}  // namespace

std::vector<std::string> judge_ranks(Store& store) {
  if (store.count() == 0 && store.has_trace())
    return {"This trace shows where the time went. To find a late rank, profile a collective with -c 20 in its place."};
  if (!store.has_several_ranks()) return {"The report has one rank, so there is nothing to compare."};
  Arrivals arrivals = read_arrivals(store);
  std::map<int, Pace> paces;
  bool simulated = false;
  store.for_each_gate([&](const std::vector<Result>& results) {
    add_paces(results, paces);
    arrivals.shares_gpu = arrivals.shares_gpu || shares_gpu(results);
    simulated = simulated || results.front().simulated;
  });
  Findings late;
  Findings findings;
  const std::string about_arrivals = find_late_ranks(arrivals, late);
  find_slow_gpus(paces, findings);
  const bool any_slow = !findings.empty();
  findings.insert(late.begin(), late.end());

  std::vector<std::string> lines;
  for (const auto& [cost, text] : findings) {
    if (lines.size() < kMostFindings) lines.push_back(text);
  }
  if (findings.size() > kMostFindings)
    lines.push_back(fmt::format("{} more such findings cost less.", findings.size() - kMostFindings));
  if (late.empty()) lines.push_back(about_arrivals);
  if (arrivals.shares_gpu) {
    lines.emplace_back("Ranks share a GPU, so their durations are time-sliced, and say nothing about a real job.");
  } else if (paces.empty()) {
    lines.emplace_back("The GPUs' speeds are not compared, as no local kernel was timed on several ranks.");
  } else if (!any_slow) {
    lines.emplace_back("No GPU is slower than the others on the local kernels.");
  }
  if (!arrivals.skews.empty()) {
    lines.push_back(fmt::format(
        "The ranks made their launches within {} of each other, in the median{}.", format_time(median(arrivals.skews)),
        arrivals.clock_error_ns > 0
            ? ", by clocks that agree to " + format_time(static_cast<double>(arrivals.clock_error_ns))
            : ""));
  }
  if (simulated) lines.emplace_back(kSimulatedRemark);
  return lines;
}

}  // namespace prof
