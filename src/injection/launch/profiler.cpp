#include "injection/launch/profiler.h"

#include <fmt/format.h>

#include <map>
#include <utility>

#include "base/text.h"
#include "filter/syntax/kernel_name.h"
#include "injection/launch/kernel_replay.h"
#include "injection/launch/node_timing.h"
#include "injection/memory/integer_arguments.h"
#include "injection/nccl/launch_blocking.h"
#include "injection/nccl/nccl_calls.h"
#include "injection/support/per_thread.h"
#include "model/launch_metrics.h"
#include "model/limits.h"

namespace prof {
namespace {

/// Launches repeat twice by chance, but seldom this often.
constexpr uint64_t kLapsOfALoop = 4;

/// From `before_launch` to `after_launch`.
struct Pending {
  std::unique_ptr<KernelReplay> replay;
  WorkKey work = 0;
  std::optional<NodeTiming> timing;
  ArrivalRecord arrival_record;
  Release gate;
  std::optional<Instant> charged_from;  ///< If set, the launch's time comes off the Allowance.
};

Pending& pending_of(const Context& context) { return per_thread<std::map<const Context*, Pending>>()[&context]; }

std::vector<LaunchCall> kernels_of(const LaunchInfo& subject) {
  if (subject.workload == Workload::kRange) return {};
  return subject.workload == Workload::kGraph ? subject.plan->kernels() : std::vector{subject.call};
}

bool has_nccl_kernel(const LaunchInfo& subject, const Launch& launch) {
  if (!launch.nccl_calls.empty()) return true;
  if (subject.workload != Workload::kGraph)
    return subject.workload != Workload::kRange && is_nccl_kernel(launch.kernel);
  return std::any_of(subject.plan->nodes.begin(), subject.plan->nodes.end(), [](const GraphPlan::Node& node) {
    return node.kernel && std::string_view(node.kernel->symbol()).find("nccl") != std::string_view::npos &&
           is_nccl_kernel(name_kernel(node.kernel->symbol()));
  });
}

std::string describe(const Launch& launch) {
  const auto size = [](const Dim3& d) { return fmt::format("({}, {}, {})", d.x, d.y, d.z); };
  const std::string name = "\"" + abridged(launch.kernel.function, 200) + "\"";
  return launch.grid.volume() == 0 ? name : name + " " + size(launch.grid) + "x" + size(launch.block);
}

}  // namespace

struct Profiler::Selected : Screened {
  const LaunchInfo& subject;
  ReplaySafety safety;
  WorkModel::Identity identity;
  WorkKey work = 0;  ///< The identity's, unless the result goes by the alias or by a slot.
  Context::Standing standing;
  std::optional<WorkKey> replaces;
  bool nccl = false;
  uint64_t slot = 0;
  ReplayCapability capability;
  ArrivalRecord arrival_record;
  std::optional<Release> gate;

  bool is_kernel() const { return subject.workload == Workload::kKernel || subject.workload == Workload::kNode; }
  bool is_steady() const { return identity.place && identity.place->steady; }
  bool communicates() const { return nccl || safety.communicates(); }
  /// The kernel may wait for work that NCCL posts after the launch returns. In a graph, a node posts it.
  bool needs_proxy() const { return nccl && subject.workload == Workload::kKernel && !launch_blocking::seen_by_nccl(); }
};

Handling Profiler::before_launch(Context& context, const LaunchInfo& subject) {
  auto screened = selector_.screen(context, subject);
  if (!screened) return Handling::kNone;
  const bool skipped = screened->role == Screened::Role::kSkipped || subject.is_only_counted;
  if ((skipped || screened->is_sync_only) && screened->gating == Selection::Gating::kNone) return Handling::kNone;

  ArrivalRecord arrival_record = arrival_timer_.call();
  Selected selected{std::move(*screened), subject,
                    ReplaySafety(process_memory_, kernels_of(subject), context.device())};
  selected.arrival_record = std::move(arrival_record);
  selected.nccl = has_nccl_kernel(subject, selected.launch);
  const std::string& kernel = selected.launch.kernel.function;
  GateArrival arrival{.kernel = subject.workload == Workload::kRange ? without_digits(kernel) : kernel,
                      .context = context.id(),
                      .sync_only = selected.is_sync_only};
  find_group(selected, arrival);
  if (!skipped) identify(context, selected);
  const bool runs_free = once_per_work_ && selected.identity.new_names == 0 &&
                         context.works().runs_free(selected.work, selected.is_steady()) &&
                         !is_wanted(context, selected);
  const SupervisorClient::Busy busy(head_, 1);
  if (skipped || runs_free || context.capturing() || !context.enter_lane()) {
    if (selected.gating != Selection::Gating::kNone)
      unheld_.add({std::move(arrival.kernel), std::move(arrival.group), arrival.sync_only});
    return Handling::kNone;
  }
  Context::Lane lane(&context);
  Handling handling = profile(context, selected, std::move(arrival));
  if (handling != Handling::kMeasured && selected.slot != 0) context.suspend(selected.work);
  if (handling != Handling::kReplayed && selected.communicates()) {
    context.watch(kernel, subject.call.stream);
    handling = std::max(handling, Handling::kWatched);
  }
  if (selected.gate) start_together(context, selected, handling);
  if (selected.gate && selected.gate->release_id != 0) handling = std::max(handling, Handling::kWatched);
  if (handling == Handling::kNone) pending_of(context).charged_from.reset();
  if (handling != Handling::kNone) lane.release();  // NOLINT(bugprone-unused-return-value): `after_launch` leaves it.
  return handling;
}

void Profiler::identify(Context& context, Selected& selected) const {
  Traits& traits = selected.traits;
  if (selected.is_kernel()) {
    traits.numbers.push_back(hash_integer_arguments(selected.subject.call, selected.launch.kernel, traits.signature,
                                                    process_memory_.memory));
    traits.trusts_arguments = head_.settings().once_per_work;
  }
  traits.waits = context.waits();
  selected.identity = context.works().add(selected.traits, selected.alias);
  selected.work = selected.identity.work;
}

void Profiler::start_together(Context& context, Selected& selected, Handling handling) {
  Pending& pending = pending_of(context);
  pending.gate = selected.gate.value();
  pending.arrival_record = std::move(selected.arrival_record);
  pending.arrival_record.kernel = selected.launch.kernel.function;
  pending.arrival_record.device_uuid = context.stats().device().uuid;
  pending.arrival_record.lined_up = handling == Handling::kReplayed && pending.replay->starts_together();
  arrival_timer_.start(pending.arrival_record, pending.gate);
}

void Profiler::after_launch(Context& context, Handling handling, bool succeeded) {
  Context::Lane lane(&context);
  Pending pending = std::move(pending_of(context));
  pending_of(context).timing.reset();
  pending_of(context).gate = {};
  pending_of(context).charged_from.reset();
  if (handling == Handling::kReplayed) {
    note_replay(pending.work, pending.replay->finish(succeeded));
    pending.replay.reset();
  } else {
    if (handling == Handling::kMeasured) ApiPause::leave_call();
    context.launch_returned(succeeded);
    if (pending.timing) pending.timing->finish(head_, selector_);
  }
  lane.reset();  // Meanwhile, the counters can change hands.
  if (pending.gate.release_id != 0) arrival_timer_.finish(std::move(pending.arrival_record), pending.gate);
  if (!pending.charged_from) return;
  const std::lock_guard lock(mutex_);
  allowance_.spend(Clock::now() - *pending.charged_from);
}

void Profiler::find_group(Selected& selected, GateArrival& arrival) const {
  if (selected.gating == Selection::Gating::kNone) return;
  auto group = group_of(selected.launch.nccl_calls);
  // A communicator of unknown size has not been announced, so the head has to take every rank for a member.
  const bool is_guessed = group && !selected.launch.nccl_calls.front().ranks;
  if (!group) group = selected.safety.group();
  // A send may legally run long before its receive is launched, and NCCL may fuse them differently on each side.
  const bool known = group && !is_guessed && group->kind != Group::Kind::kPointToPoint;
  arrival.firm = known || selected.gating == Selection::Gating::kFirm;
  // No rank has announced communicator 0, so the head gates that with every rank and never calls it complete.
  arrival.group = group.value_or(Group{.kind = selected.nccl ? Group::Kind::kCommunicator : Group::Kind::kEveryone});
}

bool Profiler::has_allowance(const Selected& selected) {
  // Who names a costly mode has chosen to pay for it.
  const ReplayMode mode = head_.settings().replay;
  if (!once_per_work_ || selected.is_steady() || (mode != ReplayMode::kAuto && mode != ReplayMode::kSpread))
    return true;
  const std::lock_guard lock(mutex_);
  return allowance_.is_left(Clock::now());
}

bool Profiler::is_wanted(Context& context, const Selected& selected) {
  return selector_.may_open(selected) &&
         (!once_per_work_ || (!context.works().has_result(selected.identity.work) && has_allowance(selected)));
}

std::optional<WorkKey> Profiler::find_stale(Context& context, const Selected& selected) const {
  if (selected.role != Screened::Role::kFull || !head_.settings().launch_count || selector_.picks_launches())
    return std::nullopt;
  const auto& place = selected.identity.place;
  const auto is_stale = [&](WorkKey work) {
    return !(place && place->step->contains(work)) &&
           context.works().is_overtaken(work, selected.alias.value_or(selected.work));
  };
  return context.with_collector([&](Collector& own) { return own.results().find_stale(selected.scope, is_stale); });
}

Intent Profiler::intend(Context& context, Selected& selected) {
  if (head_.settings().once_per_work && !once_per_work_)
    once_per_work_ = context.with_collector([](const Collector& own) { return own.takes_passes(); });
  if (head_.settings().reruns()) return intend_by_earlier_runs(context, selected);
  if (const Fields names = selected.identity.new_names & ~kPredecessorField; names != 0)
    context.separate(selected.traits.signature, names);
  const auto is_open = [&](WorkKey work) {
    return context.with_collector([&](Collector& own) { return own.results().contains(work); });
  };
  if (selected.alias && !is_open(selected.work) && is_open(*selected.alias)) selected.work = *selected.alias;

  const bool wanted = is_wanted(context, selected);
  selected.standing = context.approach(selected.work, selected.identity.place);
  // A short job's whole step may be too short to count as steady, and its few results should still complete.
  const auto& place = selected.identity.place;
  if (selected.standing.has_result)
    return (place && place->laps >= kLapsOfALoop) || has_allowance(selected) ? Intent::kContinue : Intent::kSyncOnly;
  if (!wanted) selected.replaces = find_stale(context, selected);
  if (!wanted && !selected.replaces) return Intent::kSyncOnly;
  if (selected.replaces && selected.alias) {
    selected.work = *selected.alias;
    selected.standing = context.approach(selected.work, selected.identity.place);
  }
  if (!context.has_room()) {
    head_.tell(Notice::Level::kWarning,
               fmt::format("{} results are waiting for launches to recur, so further launches open none. Select "
                           "fewer with -k, -c or an NVTX range.",
                           limits::kOpenResults));
    return Intent::kSyncOnly;
  }
  selector_.describe(context, selected.subject, selected);
  return Intent::kOpen;
}

Intent Profiler::intend_by_earlier_runs(Context& context, Selected& selected) {
  context.approach(selected.work);
  if (!is_wanted(context, selected)) return Intent::kSyncOnly;
  if (once_per_work_) context.works().note_result(selected.identity.work, std::nullopt);
  selector_.describe(context, selected.subject, selected);
  ResumeState recalled =
      head_.recall({.match_key = match_key_of(selected.launch, context.device(), head_.settings().app_match),
                    .description = describe(selected.launch),
                    .chip = context.with_collector([](const Collector& own) { return own.chip(); })});
  selected.work = selected.slot = recalled.slot;
  if (recalled.slot != 0 && !recalled.result) return Intent::kOpen;
  // -c counts it in every run.
  context.open(
      selected.work, [&] { return selector_.take(selected) ? recalled.result : std::nullopt; }, {}, std::nullopt,
      std::move(recalled.counters));
  return recalled.result ? Intent::kContinue : Intent::kSyncOnly;
}

ReplayCapability Profiler::choose(Context& context, const Selected& selected, bool ready) {
  const Settings& settings = head_.settings();
  if (settings.replay != ReplayMode::kAuto && settings.replay != ReplayMode::kKernel) return {};
  const GraphPlan* graph = selected.is_kernel() ? nullptr : selected.subject.plan;
  ReplayFacts facts;
  if (selected.nccl) {
    facts.obstacle = "NCCL's kernels work with a proxy thread and a network, which cannot be rewound";
  } else if (graph != nullptr && !(graph->opaque.empty() && graph->stays_on_device)) {
    facts.obstacle = "the graph has other nodes than kernels, copies and fills";
  } else if (!ready) {
    facts.obstacle = "the GPU was busy with earlier work";
  } else {
    facts = selected.safety.facts(context.handle());
    facts.reaches_shared_memory = facts.reaches_shared_memory || (graph != nullptr && facts.imports);  // By a copy.
    const std::lock_guard lock(mutex_);
    facts.in_steady_step = selected.is_steady();
    facts.earlier_replays = replays_;
    facts.replayed_before = replayed_.contains(selected.work);
    if (facts.replayed_before && facts.obstacle.empty()) facts.obstacle = replayed_.at(selected.work);
  }
  ReplayCapability capability = choose_capability(facts, settings);
  capability.one_pass = !context.with_collector([](const Collector& own) { return own.takes_passes(); });
  return capability;
}

void Profiler::note_replay(WorkKey work, std::string obstacle) {
  const std::lock_guard lock(mutex_);
  ++replays_;
  if (replayed_.size() >= limits::kCountedShapes) replayed_.clear();
  replayed_[work] = std::move(obstacle);
}

Handling Profiler::profile(Context& context, Selected& selected, GateArrival arrival) {
  const Intent intent = arrival.intent = intend(context, selected);
  if (intent == Intent::kSyncOnly && selected.gating == Selection::Gating::kNone && !selected.standing.in_batch)
    return Handling::kNone;
  arrival.mid_step = selected.standing.mid_step;
  arrival.keeps_counters = selected.standing.keeps_counters;
  arrival.retakes = selected.standing.retakes;

  arrival.ready = context.drain(selected.work);
  ArrivalTimer::ready(selected.arrival_record);
  if (arrival.ready && intent == Intent::kSyncOnly) context.yield_if_done();
  arrival.wants_start_barrier = selected.communicates() || !selected.is_kernel();
  // Work that has not ended may be waiting for what another rank of the gate launches next.
  arrival.can_wait_at_exit = !selected.needs_proxy() && arrival.ready;
  if (arrival.ready) selected.safety.scan_device_pointers(context.hasher().stream());
  if (intent != Intent::kContinue) selected.capability = arrival.capability = choose(context, selected, arrival.ready);
  arrival.device = context.stats().device().uuid;
  const auto arrive = [&](const GateArrival& at) {
    const SupervisorClient::Busy waiting(head_, -1);
    return head_.arrive(at, [&] { context.yield_now(); });
  };
  unheld_.send_all();
  Release release = arrive(arrival);
  if (once_per_work_)
    context.works().note_gate(selected.identity.work, release.idle && selected.gating != Selection::Gating::kNone,
                              selected.is_steady());
  if (intent != Intent::kSyncOnly && !selected.is_steady()) pending_of(context).charged_from = Clock::now();
  const bool has_turn_due = intent == (release.open ? Intent::kOpen : Intent::kContinue);
  if (has_turn_due && !arrival.ready && release.release_id != 0 && release.start_barrier == 0 && release.replay == 0 &&
      context.drain_after_gate(selected.work)) {
    arrival.ready = true;
    release.collect = arrive({.kernel = arrival.kernel,
                              .intent = Intent::kContinue,
                              .ready = true,
                              .device = arrival.device,
                              .context = arrival.context})
                          .collect;
  }
  selected.gate = release;
  selected.arrival_record.gate = context.with_collector([&](Collector& own) {
    return own.results().contains(selected.work) ? own.results().at(selected.work).gate : release.gate;
  });
  if (intent != Intent::kOpen || !release.open) return measure(context, selected, arrival, release);

  std::optional<Result> opened;
  context.open(
      selected.work, [&] { return opened = make_result(context, selected, release); },
      {selected.traits, context.works().token_of(selected.traits), selected.scope}, selected.replaces);
  const bool times_nodes = selected.subject.workload == Workload::kGraph && !head_.settings().whole_graphs;
  if (!opened || !times_nodes || selected.replaces || !arrival.ready || release.replay != 0)
    return measure(context, selected, arrival, release);
  context.miss(selected.work, "it served to time the graph's nodes");
  context.settle(Duration::zero());
  pending_of(context).timing.emplace(context, std::move(*opened), selected.subject.correlation_id);
  return Handling::kTimed;
}

PassRequest Profiler::make_candidate(Context& context, const Selected& selected, const Release& release) {
  const Settings& settings = head_.settings();
  const LaunchInfo& subject = selected.subject;
  const bool as_if_replayed =
      settings.replay == ReplayMode::kKernel && selected.capability.one_pass && selected.capability.obstacle.empty();
  const auto use_of = [&works = context.works(), once = once_per_work_.load(), steady = selected.is_steady(),
                       opens = selector_.may_open(selected) && has_allowance(selected)](WorkKey work) {
    if (opens && !(once && works.has_result(work))) return PassScheduler::Use::kWanted;
    return once && works.runs_free(work, steady) ? PassScheduler::Use::kBarred : PassScheduler::Use::kFiller;
  };
  return {.work = selected.work,
          .index = selected.index,
          .correlation_id = subject.correlation_id,
          .stream = subject.call.stream,
          .may_block = selected.is_kernel() && subject.foreseen_calls == nullptr &&
                       (!selected.communicates() || (release.complete && !selected.needs_proxy())),
          .flush = settings.flush_caches.value_or(as_if_replayed),
          .spans = subject.workload == Workload::kRange,
          .symbol = stable_hash(selected.launch.kernel.mangled),
          .may_be_sliced = release.shares_gpu,
          .traits = selected.traits,
          .place = selected.work == selected.identity.work ? selected.identity.place : std::nullopt,
          .use_of = use_of};
}

Handling Profiler::measure(Context& context, Selected& selected, const GateArrival& arrival, const Release& release) {
  const LaunchInfo& subject = selected.subject;
  const bool ready = arrival.ready;
  const PassRequest candidate = make_candidate(context, selected, release);
  // The rank has the counters for as long as its pass is open, also for a launch that opens no result.
  const auto is_in_batch = [&](const Collector& own) { return own.fits(selected.work) && candidate.joins_others(); };
  bool collects = release.collect || (ready && selected.standing.in_batch && context.with_collector(is_in_batch));
  if (release.replay != 0) {
    auto replay = std::make_unique<KernelReplay>(head_, context, subject.call, candidate, arrival, release);
    if (replay->begin(contexts_(), selected.safety)) {
      pending_of(context).replay = std::move(replay);
      pending_of(context).work = selected.work;
      return Handling::kReplayed;
    }
    collects = replay->collects();
  }
  if (!collects) {
    context.miss(selected.work, ready ? "another rank had the GPU's counters" : "the GPU was busy with earlier work");
    return Handling::kNone;
  }
  auto call = ApiPause::call();
  if (!context.measure(candidate, selected.launch.kernel.function)) return Handling::kNone;
  call.release();  // NOLINT(bugprone-unused-return-value): `after_launch` leaves it.
  return Handling::kMeasured;
}

std::optional<Result> Profiler::make_result(Context& context, const Selected& selected, const Release& release) {
  // A stand-in gets the number of the result that it replaces.
  const auto sequence = selected.replaces ? 0 : selector_.take(selected);
  if (!sequence) return std::nullopt;
  context.works().pin(selected.work);
  if (once_per_work_) context.works().note_result(selected.identity.work, sequence);
  Result result{.process = head_.process(),
                .sequence = *sequence,
                .device = context.stats().device(),
                .launch = selected.launch,
                .gate = release.gate,
                .simulated = api().simulated,
                .metrics = context.stats().measure(selected.is_kernel() ? selected.subject.call : LaunchCall()),
                .workload = selected.subject.workload,
                .stands_for = once_per_work_ ? std::optional<uint64_t>(1) : std::nullopt,
                .slot = selected.slot};
  result.metrics.push_back({std::string(kCommunicatesMetric), "", selected.communicates() ? 1.0 : 0.0});
  if (once_per_work_ && selected.identity.arguments_vary)
    result.note = "the launches that it stands for differ in an integer argument, so their work may differ too";
  name_mode(selected, release, result);
  return result;
}

void Profiler::name_mode(const Selected& selected, const Release& release, Result& result) const {
  const Settings& settings = head_.settings();
  ReplayMode mode = settings.replay;
  const std::string& obstacle = release.obstacle.empty() ? selected.capability.obstacle : release.obstacle;
  if (release.replay != 0 && mode == ReplayMode::kAuto) {
    mode = ReplayMode::kKernel;
    result.replay_reason =
        release.together ? "its memory could be saved, and all that share it were held" : "its memory could be saved";
  } else if (release.replay == 0 && (mode == ReplayMode::kAuto || !obstacle.empty())) {
    mode = ReplayMode::kSpread;
    result.replay_reason = obstacle.empty() ? "one pass needs no replay" : obstacle;
  } else if (mode == ReplayMode::kSpread) {
    result.replay_reason = settings.spread_because;
  }
  result.replay_mode = name_of(mode);
}

}  // namespace prof
