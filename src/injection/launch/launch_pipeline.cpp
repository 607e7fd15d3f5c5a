#include "injection/launch/launch_pipeline.h"

#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "filter/syntax/kernel_name.h"
#include "injection/memory/integer_arguments.h"
#include "injection/nccl/nccl_calls.h"
#include "model/launch_metrics.h"

namespace prof {
namespace {

std::vector<LaunchCall> kernels_of(const LaunchInfo& info) {
  if (info.workload == Workload::kRange) return {};
  return info.workload == Workload::kGraph ? info.plan->kernels() : std::vector{info.call};
}

bool has_nccl_kernel(const LaunchInfo& info, const Launch& launch) {
  if (!launch.nccl_calls.empty()) return true;
  if (info.workload != Workload::kGraph) return info.workload != Workload::kRange && is_nccl_kernel(launch.kernel);
  return std::ranges::any_of(info.plan->nodes, [](const GraphPlan::Node& node) {
    return node.kernel && std::string_view(node.kernel->symbol()).find("nccl") != std::string_view::npos &&
           is_nccl_kernel(name_kernel(node.kernel->symbol()));
  });
}

/// Says in the launch's arrival which ranks it has to meet, and how sure that is.
void find_group(SelectedLaunch& selected) {
  auto group = group_of(selected.launch.nccl_calls);
  // A communicator of unknown size has not been announced, so the head has to take every rank for a member.
  const bool is_guessed = group && !selected.launch.nccl_calls.front().ranks;
  if (!group) group = selected.safety.group();
  // A symmetric kernel points into windows whose owners are not known. That does not put every rank in its group.
  if (selected.is_nccl && group && std::ranges::count(group->handles, Group::kUnknownOwner) > 0) group.reset();
  // A send may legally run long before its receive is launched, and NCCL may fuse them differently on each side.
  const bool is_known = group && !is_guessed && group->kind != Group::Kind::kPointToPoint;
  selected.arrival.firm = is_known || selected.gating == Selection::Gating::kFirm;
  // No rank has announced communicator 0, so the head gates that with every rank and never calls it complete.
  selected.arrival.group =
      group.value_or(Group{.kind = selected.is_nccl ? Group::Kind::kCommunicator : Group::Kind::kEveryone});
}

/// Returns the gate at which the launch's result was opened, or is about to be.
std::optional<uint64_t> gate_of_result(const SelectedLaunch& selected) {
  const Context::Lock passes(selected.context);
  return passes->results().contains(selected.work) ? passes->results().at(selected.work).gate : selected.release.gate;
}

bool is_skipped(const FilteredLaunch& launch, const LaunchInfo& info) {
  return launch.role == FilteredLaunch::Role::kSkipped || info.is_only_counted;
}

}  // namespace

LaunchPipeline::LaunchPipeline(Rank& rank, ProfConnection& connection, const ProcessMemory& memory,
                               std::function<std::vector<Context*>()> contexts)
    : rank_(rank),
      memory_(memory),
      gates_(connection, rank),
      strategy_(make_replay_strategy({rank_, gates_, selector_, policy_, std::move(contexts)})) {}

std::unique_ptr<ActiveLaunch> LaunchPipeline::enter(Context& context, const LaunchInfo& info) {
  // 1. Select.
  auto passed_filters = select(context, info);
  if (!passed_filters) return nullptr;
  SelectedLaunch& selected = *passed_filters;
  GateArrival& arrival = selected.arrival;
  const auto busy = rank_.activity().busy();
  const bool goes_ahead = is_skipped(selected, info) || policy_.runs_free(selected) || context.capturing();
  MeasureSlot::Hold slot = goes_ahead ? nullptr : context.acquire_slot();
  if (!slot) {
    if (!is_skipped(selected, info)) policy_.note_launch(selected, false);
    if (!selected.is_gated()) return nullptr;
    unheld_.add({.kernel = std::move(arrival.kernel),
                 .group = std::move(arrival.group),
                 .sync_only = arrival.sync_only,
                 .before_window = selected.is_before_window});
    return nullptr;
  }
  if (!selected.is_after_window) selector_.note_arrival();
  policy_.learn_passes(context);
  arrival.intent = intend(selected);
  policy_.note_launch(selected, arrival.intent != Intent::kSyncOnly || selected.is_on_trial);

  // 2. Drain, 3. gate, 4. begin.
  const bool has_gate =
      arrival.intent != Intent::kSyncOnly || selected.is_gated() || selected.standing.in_batch || selected.is_on_trial;
  std::unique_ptr<Measurement> measurement;
  if (has_gate) {
    drain(selected);
    pass_gate(selected);
    selected.record.gate = gate_of_result(selected);
    measurement = begin_measuring(selected, open_result(selected));
  }
  if (!selected.is_after_window && (selected.release.open || !has_gate)) selector_.note_open_gate();

  // 5. Start with the other ranks, and hand what the launch holds to its owner.
  const bool is_replayed = measurement && measurement->kind() == Measurement::Kind::kKernelReplay;
  if (selected.communicates() && !is_replayed) context.lock()->hang_watch().expect(selected.kernel(), info.call.stream);
  selected.record.had_start_barrier = measurement && measurement->starts_together();
  if (has_gate) arrival_timer_.start(selected.record, selected.release);
  if (!measurement && !selected.communicates() && selected.release.release_id == 0 && !selected.is_on_trial)
    return nullptr;
  return std::make_unique<ActiveLaunch>(context, leave_gate(selected), std::move(slot), std::move(measurement));
}

Intent LaunchPipeline::intend(SelectedLaunch& selected) {
  const LaunchTrials::Verdict verdict = trials_.verdict_on(selected);
  if (verdict == LaunchTrials::Verdict::kEnds) return strategy_->intend(selected);
  if (verdict == LaunchTrials::Verdict::kMayNotEnd || selected.is_sync_only) return Intent::kSyncOnly;
  selected.is_on_trial = true;
  // The stretch that a program marks may have no second launch. Counters need not block, but the samplers do.
  const Settings& settings = rank_.settings();
  if (settings.capture == CaptureOrigin::kProgram && !settings.wants_code() && !settings.wants(SamplerKind::kTimeline))
    return strategy_->intend(selected);
  selected.standing.mid_step = true;  // The group has to go on gating this work.
  return Intent::kSyncOnly;
}

ActiveLaunch::OnReturn LaunchPipeline::leave_gate(SelectedLaunch& selected) {
  auto trial = selected.is_on_trial && selected.arrival.ready ? trials_.try_out(selected) : nullptr;
  const bool is_charged = selected.arrival.intent != Intent::kSyncOnly && !selected.is_in_steady_step();
  return [this, is_charged, record = std::move(selected.record), gate = std::move(selected.release),
          released_at = selected.released_at, trial = std::move(trial)](bool succeeded) {
    if (trial && succeeded) trial();
    if (gate.release_id != 0) arrival_timer_.finish(record, gate);
    if (is_charged) policy_.spend(Clock::now() - released_at);
  };
}

std::optional<SelectedLaunch> LaunchPipeline::select(Context& context, const LaunchInfo& info) {
  auto filtered = selector_.filter(context, info);
  if (!filtered) return std::nullopt;
  const bool skipped = is_skipped(*filtered, info);
  // --top learns the step from launches that it does not yet hold.
  const bool is_identified =
      !skipped || (selector_.top() != nullptr && !info.is_only_counted && !selector_.is_in_delay());
  if ((!is_identified || filtered->is_sync_only) && filtered->gating == Selection::Gating::kNone) return std::nullopt;

  ArrivalRecord record = arrival_timer_.begin();
  SelectedLaunch selected{std::move(*filtered), context, info, {memory_, kernels_of(info), context.device()}};
  selected.record = std::move(record);
  selected.is_nccl = has_nccl_kernel(info, selected.launch);
  selected.arrival = {
      .kernel = info.workload == Workload::kRange ? without_digits(selected.kernel()) : selected.kernel(),
      .context = context.id(),
      .sync_only = selected.is_sync_only,
      .after_window = selected.is_after_window};
  const bool is_own_affair =
      selector_.top() != nullptr && selector_.top()->do_ranks_differ() && !selected.communicates();
  if (selected.is_gated() && !is_own_affair && !rank_.is_staggered()) find_group(selected);
  if (is_identified) identify_work(selected);
  return selected;
}

void LaunchPipeline::identify_work(SelectedLaunch& selected) {
  Traits& traits = selected.traits;
  if (selected.is_kernel()) {
    traits.numbers.push_back(
        hash_integer_arguments(selected.info.call, selected.launch.kernel, traits.signature, memory_.memory));
    traits.trusts_arguments = rank_.settings().once_per_work;
  }
  traits.waits = selected.context.synchronisations();
  selected.identity = selected.context.works().add(traits, selected.alias);
  selected.work = selected.identity.work;
  if (TopSelection* top = selector_.top()) {
    top->add(selected.context.id(), {selected.launch, selected.identity.place, traits.waits,
                                     selected.info.correlation_id, selected.info.workload == Workload::kGraph});
  }
}

void LaunchPipeline::drain(SelectedLaunch& selected) {
  Context& context = selected.context;
  GateArrival& arrival = selected.arrival;
  {
    const Context::Lock passes(context);
    arrival.ready = passes.drain().before(selected.work);
    // ArrivalTimer::begin subtracted this thread's earlier total, so the record gains only this launch's waits.
    selected.record.ready_ns += Drain::waited_ns();
    // The agent's own thread may never find the context as idle as it is now.
    if (arrival.ready && arrival.intent == Intent::kSyncOnly) passes->yield_if_done();
  }
  if (arrival.ready) selected.safety.scan_device_pointers(context.gpu().own_stream());
}

void LaunchPipeline::pass_gate(SelectedLaunch& selected) {
  Context& context = selected.context;
  GateArrival& arrival = selected.arrival;
  selected.record.kernel = selected.kernel();
  selected.record.device_uuid = arrival.device = context.gpu().device().uuid;
  arrival.mid_step = selected.standing.mid_step;
  arrival.keeps_counters = selected.standing.keeps_counters;
  arrival.retakes = selected.standing.retakes;
  arrival.wants_start_barrier = selected.communicates() || !selected.is_kernel();
  // Work that has not ended may be waiting for what another rank of the gate launches next.
  arrival.can_wait_at_exit = !selected.needs_proxy() && arrival.ready;
  if (arrival.intent != Intent::kContinue) arrival.capability = strategy_->capability(selected);

  unheld_.send_all();
  const auto yield = [&] { context.lock()->yield_now(); };
  Release& release = selected.release = gates_.ask_head(arrival, yield);
  selected.released_at = Clock::now();
  if (policy_.is_once_per_work())
    context.works().note_gate(selected.identity.work, release.idle && selected.is_gated(),
                              selected.is_in_steady_step());

  // Earlier work that did not drain may have been waiting for a rank that this gate has just released.
  const bool has_pass_due = arrival.intent == (release.open ? Intent::kOpen : Intent::kContinue);
  if (!has_pass_due || arrival.ready || release.release_id == 0 || release.start_barrier != 0 || release.replay != 0)
    return;
  arrival.ready = context.lock().drain().after_gate(selected.work);
  if (!arrival.ready) return;
  const GateArrival alone{.kernel = arrival.kernel,
                          .intent = Intent::kContinue,
                          .ready = true,
                          .device = arrival.device,
                          .context = arrival.context};
  release.collect = gates_.ask_head(alone, yield).collect;
}

std::optional<Result> LaunchPipeline::open_result(SelectedLaunch& selected) {
  if (selected.arrival.intent != Intent::kOpen || !selected.release.open) return std::nullopt;
  Context& context = selected.context;
  OpenResults::Origin origin{selected.traits, context.works().token_of(selected.traits), selected.scope};
  std::optional<Result> opened;
  context.while_opening([&] {
    opened = make_result(selected);
    if (!opened) return;
    const Context::Lock passes(context);
    if (!selected.replaces || passes->results().contains(*selected.replaces))
      passes->collector().open(selected.work, *opened, std::move(origin), selected.replaces);
  });
  return opened;
}

std::optional<Result> LaunchPipeline::make_result(const SelectedLaunch& selected) {
  // A stand-in later gets the number of the result that it replaces.
  const auto sequence = selected.replaces ? 0 : selector_.take(selected);
  if (!sequence) return std::nullopt;  // Another thread has reached -c meanwhile.
  Context& context = selected.context;
  const bool once_per_work = policy_.is_once_per_work();
  context.works().pin(selected.work);
  if (once_per_work) context.works().note_result(selected.identity.work, sequence);
  if (TopSelection* top = selector_.top()) top->note_result(selected.launch, selected.identity.work, *sequence);
  Result result{.process = rank_.process(),
                .sequence = *sequence,
                .device = context.gpu().device(),
                .launch = selected.launch,
                .gate = selected.release.gate,
                .simulated = context.gpu().is_simulated(),
                .metrics = context.gpu().launch_metrics(
                    selected.is_kernel() ? selected.info.call : LaunchCall{.stream = selected.info.call.stream}),
                .workload = selected.info.workload,
                .stands_for = once_per_work ? std::optional<uint64_t>(1) : std::nullopt,
                .slot = selected.slot};
  result.metrics.push_back({std::string(kCommunicatesMetric), "", selected.communicates() ? 1.0 : 0.0});
  if (once_per_work && selected.identity.arguments_vary)
    result.note = "the launches that it stands for differ in an integer argument, so their work may differ too";
  strategy_->name_mode(selected, result);
  PROF_DEBUG("\"{}\" opens a result, by {} replay: {}.", abridged(selected.kernel(), 80), result.replay_mode,
             result.replay_reason.empty() ? "--replay-mode asks for that" : result.replay_reason);
  return result;
}

std::unique_ptr<Measurement> LaunchPipeline::begin_measuring(SelectedLaunch& selected, std::optional<Result> opened) {
  // The first launch of a graph that cannot be run node by node serves to give its kernels their durations.
  const bool times_nodes = selected.info.workload == Workload::kGraph && !rank_.settings().whole_graphs &&
                           !selected.replaces && selected.arrival.ready && selected.release.replay == 0;
  if (opened && times_nodes) return strategy_->time_nodes(selected, std::move(*opened));
  auto measurement = strategy_->begin(selected);
  if (!measurement) strategy_->passed_over(selected);
  return measurement;
}

}  // namespace prof
