#include <cmath>

#include "report/analysis/step_view.h"
#include "report/analysis/top_view.h"
#include "report/export/formats.h"
#include "report/export/json.h"
#include "report/steps/step_verdict.h"

namespace prof {
namespace steps_json {
namespace {

Json time(std::optional<double> nanoseconds) { return nanoseconds ? Json(std::llround(*nanoseconds)) : Json(); }

Json describe(const StepTimes& step) {
  return {{"step", step.number},
          {"start_ns", step.start_ns},
          {"duration_ns", time(step.duration)},
          {"compute_ns", time(step.compute)},
          {"communication_ns", time(step.communication)},
          {"exposed_communication_ns", time(step.exposed)},
          {"waiting_for_ranks_ns", time(step.waiting)},
          {"idle_ns", time(step.idle)},
          {"idle_for_host_ns", time(step.idle_for_host)}};
}

Json describe(const SampledCounters& counters) {
  return {{"problem", text_or_null(counters.problem)},
          {"coverage", counters.coverage},
          {"instructions_per_step", or_null(counters.instructions_per_step)},
          {"sm_clock_hz", or_null(counters.sm_clock_hz)}};
}

Json describe(const Estimate& estimate) {
  return {{"value", or_null(estimate.value)},
          {"error", estimate.value ? Json(estimate.error) : Json()},
          {"reason", estimate.value ? Json() : Json(estimate.reason)}};
}

Json describe(const RankSteps& rank) {
  const TimelineOwner& owner = rank.owner;
  Json steps = Json::array();
  if (rank.likeness != Likeness::kNoStep) {
    for (const StepTimes& step : rank.steps) steps.push_back(describe(step));
  }
  return {{"rank", owner.process.rank},
          {"host", owner.process.host},
          {"pid", owner.process.pid},
          {"device", owner.device},
          {"simulated", owner.simulated},
          {"steps", std::move(steps)},
          {"sampling", rank.counters ? describe(*rank.counters) : Json()}};
}

Json describe(const JobSteps& job, const StepFinding& finding) {
  return {{"rank", job.ranks[finding.ranks.front()].owner.process.rank},
          {"ranks", rank_numbers(job, finding.ranks)},
          {"kind", kind_of(finding.comparison.cause)},
          {"cost_ns", time(job.has_step ? std::optional(finding.cost_ns) : std::nullopt)},
          {"cost_share", finding.cost_ns / job.step_ns},
          {"late_steps", or_null(finding.late_steps)},
          {"share_of_waiting", finding.share_of_waiting},
          {"waiting_ranks", rank_numbers(job, finding.waiters)}};
}

Json describe(const JobSteps& job, const WorkRow& work) {
  const EventName& name = *work.name;
  std::vector<size_t> ranks;
  ranks.reserve(work.members.size());
  for (const WorkRow::Member& member : work.members) ranks.push_back(member.rank);
  Json estimates = Json::object();
  for (size_t metric = 0; metric < work.estimates.size(); ++metric)
    estimates[job.sampled_metrics[metric]] = describe(work.estimates[metric]);
  const auto& counters = job.ranks[work.members.at(0).rank].counters;
  const bool has_starts = counters && !counters->works.empty();
  return {{"name", name.name},
          {"kind", name_of(name.kind)},
          {"detail", work.shape_varies ? Json() : text_or_null(name.detail)},
          {"communicates", name.communicates},
          {"ranks", rank_numbers(job, ranks)},
          {"share", work.share},
          {"calls", work.calls},
          {"duration_ns", time(work.each)},
          {"alone_ns", work.overlap ? time(work.overlap->alone) : Json()},
          {"beside_communication_ns", work.overlap ? time(work.overlap->beside) : Json()},
          {"bytes", or_null(name.bytes)},
          {"transfer_ns", time(work.transfer)},
          {"bus_bytes_per_second", or_null(work.bus_bytes_a_second)},
          {"estimates", std::move(estimates)},
          {"starts_ns", has_starts ? Json(counters->works.at(work.members[0].work).starts_ns) : Json()}};
}

Json describe(const JobSteps& job) {
  Json all{{"verdict", verdict_on(job)},
           {"remarks", remarks_on(job)},
           {"step_ns", time(job.has_step ? std::optional(job.step_ns) : std::nullopt)},
           {"stragglers", Json::array()},
           {"moving_delay_ns", job.stragglers.moving ? time(job.stragglers.moving->cost_ns) : Json()},
           {"ranks", Json::array()},
           {"work", Json::array()}};
  for (const StepFinding& finding : job.stragglers.findings) all["stragglers"].push_back(describe(job, finding));
  for (const RankSteps& rank : job.ranks) all["ranks"].push_back(describe(rank));
  if (!job.has_step) return all;
  for (const WorkRow& work : job.works) all["work"].push_back(describe(job, work));
  return all;
}

Json describe(const TopRow& row) {
  Json results = Json::array();
  for (const TopRow::Member& member : row.members) {
    results.push_back({{"rank", member.process.rank},
                       {"host", member.process.host},
                       {"pid", member.process.pid},
                       {"calls", member.calls},
                       {"duration_ns", time(member.duration_ns)},
                       {"sequence", member.status ? or_null(member.sequence) : Json()},
                       {"status", member.status ? Json(name_of(*member.status)) : Json()}});
  }
  return {{"place", row.place},
          {"name", row.name},
          {"detail", text_or_null(row.detail)},
          {"share", row.share},
          {"calls", row.calls},
          {"duration_ns", time(row.duration_ns)},
          {"shown_rank", or_null(row.shown_rank)},
          {"sm_pct", or_null(row.sm_pct)},
          {"memory_pct", or_null(row.memory_pct)},
          {"limit", text_or_null(row.advice.cause)},
          {"near_peak", row.advice.is_near_peak},
          {"advice", text_or_null(row.advice.text())},
          {"results", std::move(results)}};
}

}  // namespace
}  // namespace steps_json

void print_steps_json(Store& store, std::ostream& out) {
  print_json_line(steps_json::describe(analyse_steps(store)), out);
}

void print_top_json(Store& store, std::ostream& out) {
  const TopView view = view_top(store, CollectiveView(store));
  Json all = steps_json::describe(analyse_steps(store));
  all["settled"] = !view.is_by_name;
  all["top"] = Json::array();
  for (const TopRow& row : view.rows) all["top"].push_back(steps_json::describe(row));
  if (view.wanted > 0 && view.rows.empty()) {
    all["kernels_by_name"] = Json::array();
    for (const TraceTotal& total : store.trace_totals()) {
      if (total.kind != "kernel" || all["kernels_by_name"].size() >= view.wanted) continue;
      all["kernels_by_name"].push_back({{"name", total.name}, {"calls", total.calls}, {"total_ns", total.total_ns}});
    }
  }
  all["missing"] = view.missing;
  print_json_line(all, out);
}

}  // namespace prof
