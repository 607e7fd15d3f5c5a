#include "injection/profiler.h"

#include <fmt/format.h>

#include <utility>

#include "filter/kernel_name.h"
#include "injection/launch_blocking.h"
#include "injection/nccl_calls.h"
#include "model/limits.h"

namespace prof {

struct Profiler::Selected : Screened {
  const LaunchCall& call;
  Candidate candidate;
  bool communicates = false;
  bool needs_proxy = false;  ///< The kernel may wait for work that NCCL posts after the launch returns.
};

Profiler::Handling Profiler::before_launch(Context& context, const LaunchCall& call, const CUpti_CallbackData& data) {
  if (head_.dismissed()) return Handling::kNone;
  auto screened = screening_.screen(context, call, data.symbolName);
  if (!screened) return Handling::kNone;
  const bool skipped = screened->role == Screened::Role::kSkipped;
  const bool bystander = screened->role == Screened::Role::kBystander;
  if ((skipped || bystander) && screened->gating == Selection::Gating::kNone) return Handling::kNone;

  const Candidate candidate{screened->work, screened->index, data.correlationId, call.stream};
  Selected selected{std::move(*screened), call, candidate};
  const std::string& kernel = selected.launch.kernel.function;
  Arrival arrival{.kernel = kernel, .context = context.id(), .bystander = bystander};
  find_group(context, selected, arrival);
  const HeadClient::Busy busy(head_, 1);
  if (skipped || context.capturing() || !context.enter_lane()) {
    // Not held, but counted, so that it still pairs with the launch that another rank may be holding.
    if (selected.gating != Selection::Gating::kNone) head_.send(std::move(arrival));
    return Handling::kNone;
  }
  Context::Lane lane(&context);
  const bool measured = profile(context, selected, std::move(arrival));
  if (!measured && !selected.communicates) return Handling::kNone;
  if (selected.communicates) context.watch(kernel, call.stream);
  lane.release();  // NOLINT(bugprone-unused-return-value): the exit callback leaves the lane.
  return measured ? Handling::kMeasured : Handling::kWatched;
}

void Profiler::find_group(Context& context, Selected& selected, Arrival& arrival) const {
  const bool nccl = is_nccl_kernel(selected.launch.kernel) || !selected.launch.nccl_calls.empty();
  auto group = group_of(selected.launch.nccl_calls);
  if (!group) group = peer_memory_.group_of(selected.call, context.device());
  selected.communicates = nccl || group;
  selected.needs_proxy = nccl && !launch_blocking::seen_by_nccl();
  if (selected.gating == Selection::Gating::kNone) return;

  // A send may legally run long before its receive is launched, and NCCL may fuse them differently on each side.
  const bool known = group && group->kind != Group::Kind::kPointToPoint;
  arrival.firm = known || selected.gating == Selection::Gating::kFirm;
  // No rank has announced communicator 0, so the head gates that with every rank and never calls it complete.
  arrival.group = group.value_or(Group{.kind = nccl ? Group::Kind::kCommunicator : Group::Kind::kEveryone});
}

bool Profiler::profile(Context& context, Selected& selected, Arrival arrival) {
  const WorkKey work = selected.work;
  const bool may_open = screening_.may_open(selected);
  if (context.approach(work)) {
    arrival.intent = Intent::kContinue;
  } else if (may_open && context.has_room()) {
    arrival.intent = Intent::kOpen;
    screening_.describe(context, selected.call, selected);
  } else if (may_open) {
    head_.tell(Notice::Level::kWarning,
               fmt::format("{} results are waiting for launches to recur, so further launches open none. Select "
                           "fewer with -k, -c or an NVTX range.",
                           limits::kOpenResults));
  }
  const Intent intent = arrival.intent;
  if (intent == Intent::kKeepStep && selected.gating == Selection::Gating::kNone) return false;

  const bool ready = arrival.ready = context.drain(work);
  arrival.device = context.stats().device().uuid;
  Release release;
  {
    const HeadClient::Busy waiting(head_, -1);
    release = head_.arrive(std::move(arrival), [&] { context.yield_now(); });
  }
  if (intent == Intent::kOpen && release.open)
    context.open(work, [&] { return make_result(context, selected, release); });
  if (!release.collect) {
    context.miss(work, ready ? "another rank had the GPU's counters" : "the GPU was busy with earlier work");
    return false;
  }
  Candidate candidate = selected.candidate;
  candidate.may_block = !selected.communicates || (release.complete && !selected.needs_proxy);
  return context.measure(candidate);
}

std::optional<Result> Profiler::make_result(const Context& context, const Selected& selected, const Release& release) {
  const auto sequence = screening_.take(selected);
  if (!sequence) return std::nullopt;
  return Result{.process = head_.process(),
                .sequence = *sequence,
                .device = context.stats().device(),
                .launch = selected.launch,
                .gate = release.gate,
                .simulated = api().simulated,
                .metrics = context.stats().measure(selected.call)};
}

}  // namespace prof
