#include "report/analysis/advice_view.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "base/text.h"
#include "metrics/bottleneck.h"
#include "metrics/statistics.h"
#include "metrics/units.h"
#include "report/analysis/step_view.h"
#include "report/analysis/trace_view.h"
#include "report/steps/step_verdict.h"

namespace prof {
namespace {

/// Sorts them by that time. After the first few, it drops those for which it is under 0.5% of the whole.
void keep_largest(std::vector<Suggestion>& all, double Suggestion::*time_ns, double whole_ns) {
  constexpr size_t kAlwaysKept = 5;
  std::erase_if(all, [&](const Suggestion& each) { return !(each.*time_ns > 0 && whole_ns > 0); });
  std::ranges::stable_sort(all, std::greater(), time_ns);
  while (all.size() > kAlwaysKept && all.back().*time_ns < 0.005 * whole_ns) all.pop_back();
}

Suggestion about_the_step(std::string subject, std::string cause, std::string evidence, std::string remedy,
                          double saving_ns) {
  return {std::move(subject),
          {"", Advice::Kind::kLimit, std::move(evidence), std::move(remedy), std::move(cause)},
          {},
          saving_ns,
          saving_ns};
}

Suggestion about_work(const std::string& name, const std::string& detail, Advice advice, double time_ns) {
  const double saving_ns = advice.saving.value_or(0) * time_ns;
  const bool is_collective = !detail.empty() && !detail.starts_with('(');
  return {is_collective ? detail : name, std::move(advice), {{name, detail}}, time_ns, saving_ns};
}

void suggest_for_late_ranks(const JobSteps& job, std::vector<Suggestion>& all) {
  for (const StepFinding& finding : job.stragglers.findings) {
    const std::vector<int> ranks = rank_numbers(job, finding.ranks);
    all.push_back(about_the_step("waiting for " + abridged(rank_list(ranks), 40), "a late rank",
                                 evidence_for(job, finding), "", finding.cost_ns));
  }
  if (const auto& moving = job.stragglers.moving) {
    all.push_back(about_the_step(
        "waiting for the slowest rank of each step", "a late rank", "The slowest rank changes from step to step.",
        moving->is_compute ? "Give the ranks equal work, as by packing or sorting sequences by length."
                           : "Look for pauses of the hosts, such as garbage collection, logging and data loading.",
        moving->cost_ns));
  }
}

/// It goes by the median rank, as a late rank's idle time is a finding of its own.
void suggest_for_idle_time(const JobSteps& job, std::vector<Suggestion>& all) {
  std::vector<double> idle;
  std::vector<double> for_host;
  for (const RankSteps& rank : job.ranks) {
    if (rank.likeness == Likeness::kNoStep) continue;
    idle.push_back(rank.typical(&StepTimes::idle));
    if (const auto host = rank.typical(&StepTimes::idle_for_host)) for_host.push_back(*host);
  }
  const double idle_ns = lower_median(idle);
  const std::string evidence = fmt::format("The median rank's GPU runs nothing for {} a step", format_time(idle_ns));
  const char* feed =
      "Look for data loading and for calls that wait for the GPU, such as .item(). If launches just come "
      "too slowly, use CUDA graphs or fewer, larger kernels.";
  if (for_host.size() < idle.size())
    return all.push_back(about_the_step("idle time", "most likely a late host", evidence + ".", feed, idle_ns));
  const double host_ns = std::min(lower_median(for_host), idle_ns);
  const auto part = [&](double part_ns, const char* when) {
    return fmt::format("{}: {:.0f}% of that {}.", evidence, idle_ns > 0 ? 100 * part_ns / idle_ns : 0, when);
  };
  all.push_back(about_the_step("idle time before launches", "a late host",
                               part(host_ns, "until the host launches more"), feed, host_ns));
  if (!job.sharing.ranks.empty()) return;
  all.push_back(
      about_the_step("idle time between kernels", "gaps between kernels", part(idle_ns - host_ns, "with work launched"),
                     "Use fewer, larger kernels or CUDA graphs, and fewer events between streams.", idle_ns - host_ns));
}

/// Returns, for each of JobSteps::works, the part of its transfers in a step that no compute hides.
std::vector<double> exposed_transfers(const JobSteps& job) {
  std::vector<std::vector<size_t>> row_of(job.ranks.size());
  for (size_t rank = 0; rank < job.ranks.size(); ++rank) row_of[rank].resize(job.ranks[rank].works.size(), SIZE_MAX);
  for (size_t row = 0; row < job.works.size(); ++row) {
    for (const auto& [rank, work] : job.works[row].members) row_of[rank][work] = row;
  }
  std::vector<double> exposed(job.works.size());
  for (size_t index = 0; index < job.ranks.size(); ++index) {
    const RankSteps& rank = job.ranks[index];
    const double weight = job.step_ns / rank.steady_ns() / static_cast<double>(job.ranks.size());
    for (const Exchange& exchange : rank.exchanges) {
      const size_t row = row_of[index][exchange.work];
      if (exchange.step == GpuEvent::kNone || row == SIZE_MAX) continue;
      const auto alone_ns = static_cast<double>(exchange.end_ns - exchange.start_ns - exchange.hidden_ns);
      exposed[row] += weight * std::min(alone_ns, job.works[row].transfer.value_or(0));
    }
  }
  return exposed;
}

void suggest_for_collectives(const JobSteps& job, std::vector<Suggestion>& all) {
  const std::vector<double> exposed = exposed_transfers(job);
  double overlap_ns = 0;
  for (size_t row = 0; row < job.works.size(); ++row) {
    const WorkRow& work = job.works[row];
    if (work.overlap) overlap_ns += work.overlap->per_step;
    if (!work.transfer) continue;
    Advice advice = judge_message_size(timing_of(job, work))
                        .value_or(Advice{.remedy = "Overlap it with compute.", .cause = "communication"});
    advice.evidence = std::string(trimmed(
        fmt::format("No compute hides {} of its transfers in a step. {}", format_time(exposed[row]), advice.evidence)));
    advice.saving = 1;
    all.push_back(about_work(work.name->name, work.name->detail, std::move(advice), exposed[row]));
  }
  all.push_back(about_the_step("kernels that collectives slow down", "sharing the GPU with NCCL",
                               "Kernels take longer while a collective runs than they do alone.",
                               "A lower NCCL_MAX_CTAS leaves them more SMs, at some cost in bandwidth.", overlap_ns));
}

/// Joins the suggestions for works that have the same cause and remedy.
std::vector<Suggestion> join_alike(std::vector<Suggestion> all) {
  std::ranges::stable_sort(all, std::greater(),
                           [](const Suggestion& each) { return std::pair(each.saving_ns, each.time_ns); });
  std::vector<Suggestion> joined;
  std::map<std::pair<std::string, std::string>, size_t> index;
  for (Suggestion& each : all) {
    const auto [entry, is_new] = index.try_emplace({each.advice.cause, each.advice.remedy}, joined.size());
    if (is_new || each.works.empty()) {
      joined.push_back(std::move(each));
      continue;
    }
    Suggestion& first = joined[entry->second];
    const auto is_same = [&](const Suggestion::Work& work) {
      return work.name == each.works[0].name && work.detail == each.works[0].detail;
    };
    if (std::ranges::none_of(first.works, is_same)) first.works.push_back(each.works[0]);
    first.time_ns += each.time_ns;
    first.saving_ns += each.saving_ns;
  }
  for (Suggestion& each : joined) {
    if (each.works.size() > 1) each.subject += fmt::format(" and {} more", each.works.size() - 1);
  }
  return joined;
}

std::optional<Advice> judge_samples(const JobSteps& job, const WorkRow& work) {
  const auto estimate = [&](const char* metric) -> std::optional<double> {
    const auto found = std::ranges::find(job.sampled_metrics, metric);
    if (found == job.sampled_metrics.end()) return std::nullopt;
    return work.estimates.at(static_cast<size_t>(found - job.sampled_metrics.begin())).value;
  };
  const auto issue = estimate(kSampledSm);
  const auto tensor = estimate(kSampledTensor);
  const auto l2 = estimate(kSampledL2);
  const auto dram = estimate(kSampledDram);
  if (!issue || !tensor || !l2 || !dram) return std::nullopt;
  Advice advice = find_bottleneck(work.name->traits, {.sm = std::max(*issue, *tensor),
                                                      .memory = std::max(*dram, *l2),
                                                      .dram = *dram,
                                                      .l2 = *l2,
                                                      .tensor = tensor,
                                                      .duration_ns = work.each});
  // Samples do not cover the L1 or the other pipes, so they cannot show that no unit is busy.
  if (advice.kind == Advice::Kind::kFact && !advice.is_near_peak) return std::nullopt;
  advice.evidence += " (Estimated from samples.)";
  return advice;
}

}  // namespace

std::optional<Advice> advice_on(const JobSteps& job, const WorkRow& work) {
  if (work.name->kind != TraceEvent::Kind::kKernel) return std::nullopt;
  if (!work.name->communicates) return judge_samples(job, work);
  const CollectiveTiming timing = timing_of(job, work);
  Advice waiting = judge_waiting(timing);
  if (!waiting.cause.empty()) return waiting;
  return judge_message_size(timing);
}

AdviceView view_advice(const JobSteps& job, const KernelView& kernels) {
  AdviceView view{kernels.whole};
  // Times from a trace and from results can be ranked together only if both are for a step.
  const bool uses_trace = job.has_step && (kernels.rows.empty() || kernels.whole.is_per_step());
  std::vector<Suggestion> all;
  if (uses_trace) {
    view.whole = {WholeTime::Kind::kStep, job.step_ns};
    suggest_for_late_ranks(job, all);
    suggest_for_idle_time(job, all);
    if (job.sharing.ranks.empty()) suggest_for_collectives(job, all);
  }
  bool shares_gpu = !job.sharing.ranks.empty();
  bool judges_kernels = false;
  for (const KernelRow& row : kernels.rows) {
    shares_gpu = shares_gpu || (row.collective && row.collective->shares_gpu);
    if (row.advice.cause.empty() || (row.collective && uses_trace)) continue;
    judges_kernels = true;
    all.push_back(about_work(row.name, row.detail, row.advice, row.time_ns));
  }
  for (const WorkRow& work : job.works) {
    if (!uses_trace || !kernels.rows.empty() || work.name->communicates) continue;
    if (auto advice = advice_on(job, work)) {
      judges_kernels = true;
      all.push_back(about_work(work.name->name, work.name->detail, std::move(*advice), work.share * job.step_ns));
    }
  }
  for (Suggestion& each : join_alike(std::move(all)))
    (each.advice.is_near_peak ? view.near_peak : view.ranked).push_back(std::move(each));
  keep_largest(view.ranked, &Suggestion::saving_ns, view.whole.time_ns);
  keep_largest(view.near_peak, &Suggestion::time_ns, view.whole.time_ns);

  if (shares_gpu)
    view.remarks.emplace_back("Ranks seem to share a GPU, so the times of their collectives are not judged.");
  if (!judges_kernels) {
    view.remarks.emplace_back(
        "No kernel is judged, as the report lacks the counters for that. --top 10 measures them.");
  }
  if (!uses_trace) {
    view.remarks.emplace_back(
        "Idle time and overlap are not judged, as the report has no trace of a step. --top and --trace record one.");
  }
  return view;
}

AdviceView view_advice(Store& store) {
  return view_advice(is_thinned_out(store) ? JobSteps() : analyse_steps(store),
                     view_kernels(store, CollectiveView(store)));
}

}  // namespace prof
