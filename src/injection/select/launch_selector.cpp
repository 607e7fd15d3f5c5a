#include "injection/select/launch_selector.h"

#include <fmt/format.h>
#include <unistd.h>

#include <utility>

#include "base/text.h"
#include "base/thread_id.h"
#include "filter/syntax/kernel_name.h"
#include "injection/annotations/nvtx_thread.h"
#include "injection/annotations/process_state.h"
#include "injection/cuda/driver.h"
#include "injection/select/kernel_cache.h"
#include "injection/stacks/stacks.h"
#include "injection/support/per_thread.h"
#include "model/limits.h"

namespace prof {
namespace {

struct ThreadFilters {
  KernelCache kernels;
  CUfunction unselected = nullptr;  ///< The thread's latest launch, if the filters rejected it.
  std::optional<uint64_t> nvtx_version;
  bool nvtx_passes = false;
  std::optional<uint64_t> all_threads_version;
};

/// Returns the parts of a Launch that are cheap to get.
Launch sketch(const Context& context, const LaunchInfo& info, const KernelName& name) {
  if (info.workload == Workload::kRange) return {name, {0, 0, 0}, {0, 0, 0}, 0, context.id()};
  return {name, info.call.grid, info.call.block, info.call.shared_bytes, context.id()};
}

std::vector<NcclCall> nccl_calls_of(const LaunchInfo& info, const NvtxThread& nvtx) {
  if (info.foreseen_calls != nullptr) return *info.foreseen_calls;
  if (info.workload == Workload::kKernel) return nvtx.nccl().current();
  if (info.workload == Workload::kNode) return info.plan->nodes[info.node].nccl_calls;
  std::vector<NcclCall> calls;
  if (info.workload == Workload::kRange) return calls;
  for (const auto& node : info.plan->nodes) calls.insert(calls.end(), node.nccl_calls.begin(), node.nccl_calls.end());
  return calls;
}

void add_place(const Context& context, const LaunchInfo& info, Launch& launch) {
  CUstream stream = info.workload == Workload::kNode ? info.graph_stream : info.call.stream;
  launch.stream = stream_number(context.handle(), stream);
  launch.stream_name = process_state().registry.name_of(stream);
  launch.context_name = process_state().registry.name_of(context.handle());
}

}  // namespace

LaunchSelector::LaunchSelector(Rank& rank)
    : rank_(rank),
      settings_(rank.settings()),
      selection_(settings_),
      has_shortcut_(rank_collects() && settings_.skip_before_match == 0 && settings_.kernel_id.empty() &&
                    !settings_.by_range() && !settings_.trace && settings_.filter_mode != FilterMode::kPerGpu),
      window_(settings_),
      time_window_(settings_, rank.job_began()),
      top_(settings_.top > 0 ? std::make_unique<TopSelection>(rank) : nullptr),
      quota_(settings_) {
  process_state().ranges.configure(settings_, window_);
}

void LaunchSelector::follow_start() {
  time_window_ = TimeWindow(settings_, rank_.job_began());
  window_end_ = GatedWindowEnd(settings_, time_window_);
}

bool LaunchSelector::comes_early() {
  return early_launches_.load(std::memory_order_relaxed) < settings_.skip_before_match &&
         early_launches_++ < settings_.skip_before_match;
}

bool LaunchSelector::waits_for_delay() const { return is_in_delay() && !settings_.lockstep && !picks_launches(); }

Instant LaunchSelector::window_end() {
  const std::lock_guard lock(mutex_);
  return window_end_.end();
}

void LaunchSelector::note_arrival() {
  const std::lock_guard lock(mutex_);
  window_end_.note_arrival();
}

void LaunchSelector::note_open_gate() {
  const std::lock_guard lock(mutex_);
  window_end_.note_open(Clock::now());
}

bool LaunchSelector::rejects_at_once(CUfunction function, const char* symbol) {
  if (!has_shortcut_ || function == nullptr) return false;
  auto& filters = per_thread_and_capture<ThreadFilters>();
  const KernelName* name = filters.kernels.selected(function, symbol, selection_, filter_stats_);
  if (filters.kernels.is_followed(function)) return false;
  if (name == nullptr) {
    filter_stats_.count(RejectReason::kKernelName);
  } else if (!window_.running()) {
    filter_stats_.count(RejectReason::kStopped);
  } else if (!selection_.nvtx.empty() && !passes_nvtx()) {
    filter_stats_.count(RejectReason::kNvtx);
  } else if (waits_for_delay()) {
    filter_stats_.count(RejectReason::kBeforeDelay);
  } else {
    return false;
  }
  filters.unselected = function;
  return true;
}

std::optional<FilteredLaunch> LaunchSelector::filter(Context& context, const LaunchInfo& info) {
  const bool early = comes_early();
  auto& filters = per_thread_and_capture<ThreadFilters>();
  const KernelName* name = info.name;
  if (name == nullptr) name = filters.kernels.selected(info.call.function, info.symbol, selection_, filter_stats_);
  std::optional<FilteredLaunch> filtered;
  auto reason = name != nullptr ? apply_filters(context, info, *name, early, filtered) : RejectReason::kKernelName;
  if (reason) {
    filtered.reset();
  } else {
    reason = assign_role(context, info, filtered.value(), early);
  }
  if (reason) filter_stats_.count(*reason);
  filters.unselected = filtered ? nullptr : info.call.function;
  return filtered;
}

bool LaunchSelector::may_select(const GraphPlan& plan) {
  KernelCache& cache = per_thread_and_capture<ThreadFilters>().kernels;
  uint64_t kernels = 0;
  uint64_t named = 0;
  for (const GraphPlan::Node& node : plan.nodes) {
    if (!node.kernel || !node.enabled) continue;
    ++kernels;
    if (cache.selected(node.kernel->call().function, node.kernel->symbol(), selection_, filter_stats_) != nullptr)
      ++named;
  }
  std::optional<RejectReason> reason;
  if (waits_for_delay()) reason = RejectReason::kBeforeDelay;
  if (!selection_.nvtx.empty() && !passes_nvtx() && !selection_.kernel_id.tests_invocation())
    reason = RejectReason::kNvtx;
  if (!window_.running()) reason = RejectReason::kStopped;
  if (!rank_collects() && !settings_.lockstep) reason = RejectReason::kRank;
  if (!reason && (named > 0 || plan.hides_kernels)) return true;
  early_launches_ += kernels;
  filter_stats_.count(RejectReason::kKernelName, kernels - named);
  if (reason) filter_stats_.count(*reason, named);
  return false;
}

// The launch is put together only when a filter needs it: the names alone take longer to copy than all the rest.
std::optional<RejectReason> LaunchSelector::apply_filters(Context& context, const LaunchInfo& info,
                                                          const KernelName& name, bool early,
                                                          std::optional<FilteredLaunch>& filtered) {
  const auto sketched = [&]() -> FilteredLaunch& {
    return filtered ? *filtered : filtered.emplace(FilteredLaunch{sketch(context, info, name)});
  };
  const KernelId& id = selection_.kernel_id;
  if (!rank_collects() && !settings_.lockstep) return RejectReason::kRank;  // No other rank waits for this one.
  if (id.tests_place()) {
    add_place(context, info, sketched().launch);
    if (!id.passes_place(sketched().launch)) return RejectReason::kKernelId;
  }
  if (!window_.running()) return RejectReason::kStopped;
  if (id.tests_invocation() && !early &&
      (selection_.devices.everything() || selection_.devices.contains(context.device()))) {
    const uint64_t series = id.series_of(sketched().launch, selection_.name_base);
    const std::lock_guard lock(mutex_);
    if (!id.passes_invocation(++invocations_[series])) sketched().role = FilteredLaunch::Role::kContinueOnly;
  }
  if (!selection_.nvtx.empty() && !passes_nvtx()) return RejectReason::kNvtx;
  if (window_.has_filter() && !window_.admits(per_thread<NvtxThread>().view())) return RejectReason::kRangeFilter;
  std::vector<NcclCall> calls = nccl_calls_of(info, per_thread<NvtxThread>());
  if (const char* gap = is_nccl_kernel(name) ? describe_gap(calls, info.workload == Workload::kNode) : nullptr)
    rank_.tell(Notice::Level::kWarning, gap);
  if (!selection_.passes(calls)) return RejectReason::kCollective;
  if (!selection_.native.empty() || !selection_.python.empty()) {
    add_stacks(sketched());
    const Launch& launch = sketched().launch;
    if (!selection_.native.passes(launch.native_stack) || !selection_.python.passes(launch.python_stack)) {
      return RejectReason::kCallStack;
    }
  }

  // Only the thread's own ranges identify its work, even where the stack is shared: other threads' come and go.
  auto& nvtx = per_thread<NvtxThread>();
  Launch& launch = sketched().launch;
  launch.nvtx_stack = nvtx.own_stack();
  launch.nccl_calls = std::move(calls);
  add_traits(info, sketched());
  sketched().gating = selection_.gating(nvtx.view());
  return std::nullopt;
}

void LaunchSelector::add_traits(const LaunchInfo& info, FilteredLaunch& filtered) const {
  Launch& launch = filtered.launch;
  uint64_t& signature = filtered.traits.signature;
  std::vector<uint64_t>& numbers = filtered.traits.numbers;
  if (info.workload == Workload::kRange) {
    signature = stable_hash(without_digits(launch.kernel.function));
    numbers = {0};
    return add_numbers(launch.kernel.function, numbers);
  }
  numbers = {reinterpret_cast<uintptr_t>(per_thread_and_capture<ThreadFilters>().unselected)};
  for (const NvtxRange& range : launch.nvtx_stack) add_numbers(range.name, numbers);
  signature = launch_signature(launch);
  if (info.workload == Workload::kKernel) launch.position = per_thread<NvtxThread>().next_position(signature);
  signature = hash_pair(signature, stack_signature(launch.nvtx_stack));
  if (info.workload == Workload::kGraph) signature = hash_pair(signature, info.plan->serial);

  // Its position in a range or graph tells a launch from equal ones before the step is known. Where each piece of work
  // gets one result, there is time to wait for the step instead.
  const uint64_t position = info.workload == Workload::kNode ? info.plan->serial << 32 | info.node : launch.position;
  if (position == 0 || settings_.once_per_work) return;
  filtered.alias = hash_pair(signature, 0);
  signature = hash_pair(signature, position);
}

bool LaunchSelector::picks_launches() const {
  return settings_.launch_skip > 0 || settings_.skip_before_match > 0 || selection_.kernel_id.tests_invocation();
}

bool LaunchSelector::passes_nvtx() {
  auto& filters = per_thread_and_capture<ThreadFilters>();
  auto& nvtx = per_thread<NvtxThread>();
  if (const uint64_t version = nvtx.version(); std::exchange(filters.nvtx_version, version) != version) {
    filters.nvtx_passes = selection_.nvtx.passes(nvtx.view());
  }
  if (filters.nvtx_passes || !filter_stats_.wants_other_thread_match()) return filters.nvtx_passes;
  const NvtxRanges& everyone = process_state().ranges;
  if (const uint64_t version = everyone.stack_version();
      std::exchange(filters.all_threads_version, version) != version &&
      everyone.passes(selection_.nvtx, nvtx.view().open)) {
    filter_stats_.note_other_thread_match();
  }
  return false;
}

std::optional<RejectReason> LaunchSelector::assign_role(Context& context, const LaunchInfo& info,
                                                        FilteredLaunch& filtered, bool early) {
  using Role = FilteredLaunch::Role;
  const bool by_device = !selection_.devices.everything() || settings_.filter_mode == FilterMode::kPerGpu;
  const int device = by_device ? context.device() : 0;
  filtered.is_before_window = info.is_before_window || is_before_window();
  filtered.is_after_window = !filtered.is_before_window && settings_.duration_s && Clock::now() >= window_end();
  const std::lock_guard lock(mutex_);
  filtered.index = launches_++;
  filtered.scope = quota_.scope_of(filtered.launch, device);
  // A rank that only keeps in step skips what the others skip, as they do not wait at those launches.
  const bool has_device = selection_.devices.contains(device);
  filtered.is_sync_only = !rank_collects() || !has_device;
  const bool is_invocation = filtered.role != Role::kContinueOnly;
  const bool skipped = early || (has_device && is_invocation && quota_.skips(filtered.scope));
  if (filtered.is_after_window) filtered.role = Role::kContinueOnly;
  if (filtered.is_sync_only) filtered.role = Role::kSyncOnly;
  if (skipped || filtered.is_before_window) filtered.role = Role::kSkipped;
  if (filtered.is_sync_only) return rank_collects() ? RejectReason::kDevice : RejectReason::kRank;
  if (skipped) return early ? RejectReason::kBeforeMatch : RejectReason::kSkip;
  if (filtered.is_before_window) return RejectReason::kBeforeDelay;
  if (!is_invocation) return RejectReason::kInvocation;
  if (filtered.is_after_window) return RejectReason::kAfterDuration;
  return std::nullopt;
}

void LaunchSelector::add_stacks(FilteredLaunch& filtered) {
  if (std::exchange(filtered.has_stacks, true)) return;
  const auto read = [&](const char* kind, std::vector<CallFrame> (*reader)()) {
    try {
      return reader();
    } catch (const std::runtime_error& error) {
      rank_.tell(Notice::Level::kWarning, fmt::format("{} could not read a {} call stack, and takes it as empty: {}.",
                                                      rank_.name(), kind, error.what()));
      return std::vector<CallFrame>();
    }
  };
  const auto busy = rank_.activity().busy();  // Debug information can take seconds to load.
  if (settings_.native_stack) filtered.launch.native_stack = read("native", native_stack);
  if (settings_.python_stack) filtered.launch.python_stack = read("Python", python_stack);
}

void LaunchSelector::describe(const Context& context, const LaunchInfo& info, FilteredLaunch& filtered) {
  Launch& launch = filtered.launch;
  add_place(context, info, launch);
  add_stacks(filtered);
  launch.thread = thread_id();
  const NvtxView ranges = per_thread<NvtxThread>().view();
  const auto open = ranges.open.last(std::min(ranges.open.size(), limits::kRecordedOpenRanges));
  launch.nvtx_stack.assign(ranges.stack.begin(), ranges.stack.end());
  launch.nvtx_open.assign(open.begin(), open.end());
}

bool LaunchSelector::may_open(const FilteredLaunch& filtered) {
  const std::lock_guard lock(mutex_);
  return filtered.role == FilteredLaunch::Role::kFull && !quota_.exhausted(filtered.scope);
}

std::optional<uint64_t> LaunchSelector::take(const FilteredLaunch& filtered) {
  const std::lock_guard lock(mutex_);
  if (!quota_.take(filtered.scope)) return std::nullopt;
  filter_stats_.close();
  return results_++;
}

uint64_t LaunchSelector::number() {
  const std::lock_guard lock(mutex_);
  return results_++;
}

bool LaunchSelector::exhausted(const std::vector<Context*>& contexts) {
  if (!settings_.launch_count || settings_.filter_mode == FilterMode::kPerLaunchConfig) return false;
  std::vector<int> devices{0};
  if (settings_.filter_mode == FilterMode::kPerGpu) {
    // The program may yet use another GPU. So the count ends only if lockstep or --kill is waiting for it to.
    if (!settings_.lockstep && !settings_.kill) return false;
    devices.clear();
    for (Context* context : contexts) {
      if (const auto device = context->known_device(); device && selection_.devices.contains(*device))
        devices.push_back(*device);
    }
  }
  const std::lock_guard lock(mutex_);
  return !devices.empty() &&
         std::ranges::all_of(devices, [&](int device) { return quota_.exhausted(quota_.scope_of({}, device)); });
}

}  // namespace prof
