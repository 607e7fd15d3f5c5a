#include "injection/profiler.h"

#include <fmt/format.h>

#include <utility>

#include "filter/kernel_name.h"
#include "injection/kernel_cache.h"
#include "injection/launch_blocking.h"
#include "injection/nvtx_registry.h"
#include "injection/nvtx_thread.h"
#include "injection/per_thread.h"
#include "model/limits.h"

namespace prof {
namespace {

struct ThreadFilters {
  KernelCache kernels;
  std::optional<uint64_t> nvtx_version;
  bool nvtx_passes = false;
};

bool is_captured(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return api().cuStreamIsCapturing(stream, &status) != CUDA_SUCCESS || status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/// Marks the time in which the agent, not the program, keeps this rank from its next gate.
class Busy {
 public:
  Busy(HeadClient& head, int change) : head_(head), change_(change) { head_.add_busy(change_); }
  Busy(const Busy&) = delete;
  Busy& operator=(const Busy&) = delete;
  ~Busy() { head_.add_busy(-change_); }

 private:
  HeadClient& head_;
  int change_;
};

}  // namespace

struct Profiler::Selected {
  const LaunchCall& call;
  Launch launch;
  Selection::Gating gating;
  Candidate candidate;
  bool communicates = false;
  bool needs_proxy = false;  ///< The kernel may wait for work that NCCL posts after the launch returns.
};

Profiler::Handling Profiler::before_launch(Context& context, const LaunchCall& call, const CUpti_CallbackData& data) {
  auto& filters = per_thread<ThreadFilters>();
  const KernelName* name = filters.kernels.selected(call.function, data.symbolName, selection_);
  if (name == nullptr || head_.dismissed()) return Handling::kNone;
  auto& nvtx = per_thread<NvtxThread>();
  if (selection_.uses_nvtx()) {
    if (const uint64_t version = nvtx.version(); std::exchange(filters.nvtx_version, version) != version) {
      filters.nvtx_passes = selection_.passes(nvtx.view());
    }
    if (!filters.nvtx_passes) return Handling::kNone;
  }
  if (context.capturing() && is_captured(call.stream)) {
    head_.tell(Notice::Level::kWarning, "Selected kernels were captured into a CUDA graph. Graphs run unmeasured.");
    return Handling::kNone;
  }

  const NvtxView ranges = nvtx.view();
  Selected selected{call,
                    {.kernel = *name,
                     .grid = call.grid,
                     .block = call.block,
                     .shared_bytes = call.shared_bytes,
                     .context = context.id(),
                     .nvtx_stack = {ranges.stack.begin(), ranges.stack.end()},
                     .nccl_calls = nvtx.nccl().current()},
                    selection_.gating(ranges),
                    {.correlation_id = data.correlationId, .stream = call.stream}};
  selected.launch.position = nvtx.next_position(launch_signature(selected.launch));
  selected.candidate.work = work_key(selected.launch);
  std::unique_lock lock(mutex_);
  selected.candidate.index = launches_++;
  const bool skipped = quota_.skips();
  lock.unlock();
  if (skipped && selected.gating == Selection::Gating::kNone) return Handling::kNone;

  Arrival arrival{.kernel = name->function, .context = context.id()};
  find_group(selected, arrival);
  const Busy busy(head_, 1);
  if (skipped || context.capturing() || !context.enter_lane()) {
    // Not held, but counted, so that it still pairs with the launch that another rank may be holding.
    if (selected.gating != Selection::Gating::kNone) head_.send(std::move(arrival));
    return Handling::kNone;
  }
  std::unique_ptr<Context, void (*)(Context*)> lane(&context, [](Context* held) { held->leave_lane(); });
  const bool measured = profile(context, selected, std::move(arrival));
  if (!measured && !selected.communicates) return Handling::kNone;
  if (selected.communicates) context.watch(name->function, call.stream);
  lane.release();  // NOLINT(bugprone-unused-return-value): the exit callback leaves the lane.
  return measured ? Handling::kMeasured : Handling::kWatched;
}

void Profiler::find_group(Selected& selected, Arrival& arrival) const {
  const bool nccl = is_nccl_kernel(selected.launch.kernel) || !selected.launch.nccl_calls.empty();
  auto group = group_of(selected.launch.nccl_calls);
  if (!group) {
    CUdevice device = 0;
    PROF_CALL(cuCtxGetDevice, &device);
    group = peer_memory_.group_of(selected.call, device);
  }
  selected.communicates = nccl || group;
  selected.needs_proxy = nccl && !launch_blocking::seen_by_nccl();
  if (selected.gating == Selection::Gating::kNone) return;

  // A send may legally run long before its receive is launched, and NCCL may fuse them differently on each side.
  const bool known = group && group->kind != Group::Kind::kPointToPoint;
  arrival.firm = known || selected.gating == Selection::Gating::kFirm;
  // No rank has announced communicator 0, so the head gates that with every rank and never calls it complete.
  arrival.group = group.value_or(Group{.kind = nccl ? Group::Kind::kCommunicator : Group::Kind::kEveryone});
}

bool Profiler::profile(Context& context, const Selected& selected, Arrival arrival) {
  const WorkKey work = selected.candidate.work;
  if (context.approach(work)) {
    arrival.intent = Intent::kContinue;
  } else if (!quota_exhausted() && context.has_room()) {
    arrival.intent = Intent::kOpen;
  } else if (!quota_exhausted()) {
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
    const Busy waiting(head_, -1);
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
  Result result{.process = head_.process(),
                .device = context.stats().device(),
                .launch = selected.launch,
                .gate = release.gate,
                .simulated = api().simulated};
  {
    const std::lock_guard lock(mutex_);
    if (!quota_.take()) return std::nullopt;
    result.sequence = results_++;
  }
  CUstream stream = selected.call.stream;
  const bool per_thread = stream == CU_STREAM_PER_THREAD;
  api().cuptiGetStreamIdEx(context.handle(), stream, per_thread ? 1 : 0, &result.launch.stream);
  result.launch.stream_name = NvtxRegistry::instance().stream_name(stream);
  result.metrics = context.stats().measure(selected.call);
  return result;
}

bool Profiler::quota_exhausted() {
  const std::lock_guard lock(mutex_);
  return quota_.exhausted();
}

}  // namespace prof
