#include "injection/agent.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>

#include "injection/annotations/nvtx_thread.h"
#include "injection/cuda/other_tools.h"
#include "injection/launch/device_group.h"
#include "injection/nccl/launch_blocking.h"
#include "injection/samplers/cubin_keeper.h"
#include "injection/select/kernel_cache.h"
#include "injection/support/per_thread.h"

namespace prof {
namespace {

using namespace std::chrono_literals;

constexpr Duration kHousekeepingInterval = 50ms;
constexpr Duration kFinalDrain = 2s;
constexpr int kDetachTries = 100;
constexpr Duration kDetachPatience = 1ms;

bool succeeded(const CUpti_CallbackData& data) {
  return *static_cast<const CUresult*>(data.functionReturnValue) == CUDA_SUCCESS;
}

/// It may be asked at any time, and stays true after MPI_Finalize.
bool has_started_mpi() {
  void* ask = dlsym(RTLD_DEFAULT, "MPI_Initialized");
  for (const char* name : {"libmpi.so.40", "libmpi.so.12"}) {  // Python loads it privately.
    void* library = ask == nullptr ? dlopen(name, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    if (library != nullptr) ask = dlsym(library, "MPI_Initialized");
  }
  int started = 0;
  if (ask != nullptr) reinterpret_cast<int (*)(int*)>(ask)(&started);
  return started != 0;
}

}  // namespace

void Agent::subscribe(CUpti_CallbackFunc callback) {
  const CUptiResult result = api().cuptiSubscribe(&subscriber_, callback, this);
  if (result == CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED) {
    throw std::runtime_error(
        "the program, or another tool, had already subscribed to CUPTI, which serves one client. That client is "
        "unaffected; turn it off (torch.profiler, Nsight, a debugger) to use prof");
  }
  check(result, "cuptiSubscribe");
  calls_.emplace(MemoryCalls::ids());
  for (const auto id : {CUPTI_CBID_RESOURCE_CONTEXT_CREATED, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
                        CUPTI_CBID_RESOURCE_STREAM_CREATED, CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING,
                        CUPTI_CBID_RESOURCE_MODULE_LOADED, CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING}) {
    PROF_CALL(cuptiEnableCallback, 1, subscriber_, CUPTI_CB_DOMAIN_RESOURCE, id);
  }
  calls_->enable(subscriber_);
  listening_ = true;
}

void Agent::join() {
  std::call_once(join_once_, [this] {
    try {
      head_ = std::make_unique<SupervisorClient>(socket_);
    } catch (const SupervisorClient::NotTargeted&) {
      stood_down_ = true;
      return;
    } catch (const CommunicatorError& error) {
      stood_down_ = true;
      dprintf(STDERR_FILENO,
              "==WARNING== Process %d is not profiled: %s. A rank on another node, or in a container with its own "
              "network, needs its own prof: put prof after the launcher, with --communicator tcp.\n",
              getpid(), error.what());
      return;
    }
    launches_ = std::make_unique<Launches>(*head_, process_memory_, [this] { return contexts(); });
    if (head_->settings().trace) start_tracing();
    joined_ = true;
    start_agent_thread("prof-agent", [this] { housekeep(); });
  });
}

void Agent::start_tracing() try {
  if (!NumberList(head_->settings().ranks).contains(head_->process().rank)) return;
  tracer_ = std::make_unique<Tracer>(*head_);
  tracer_->start();
} catch (const CuptiError& error) {
  head_->tell(Notice::Level::kDegraded, fmt::format("Rank {} on {} is not traced: {}.", head_->process().rank,
                                                    head_->process().host, error.what()));
}

void Agent::send_trace(bool last) {
  if (!tracer_ || !listening_) return;
  for (Context* context : contexts()) {
    try {
      context->await_idle(kFinalDrain);
    } catch (const std::runtime_error&) {
      // A kernel has failed, or the driver is shutting down. What ended before that is still worth having.
    }
  }
  tracer_->send(last ? Tracer::Occasion::kExit : Tracer::Occasion::kTimer);
}

Context* Agent::context_of(const CUpti_CallbackData& data) {
  static thread_local Context* last = nullptr;
  if (last != nullptr && last->handle() == data.context && !last->retired()) [[likely]] {
    return last;
  }
  if (data.context == nullptr) return nullptr;
  const std::lock_guard lock(mutex_);
  const auto is_it = [&](const Context& context) { return context.handle() == data.context && !context.retired(); };
  const auto known = std::ranges::find_if(contexts_, is_it);
  last = known != contexts_.end() ? &*known : &contexts_.emplace_back(data.context, data.contextUid, *head_);
  per_thread<DeviceGroup>().note_context(*last);
  return last;
}

std::vector<Context*> Agent::contexts() {
  const std::lock_guard lock(mutex_);
  std::vector<Context*> live;
  for (Context& context : contexts_) {
    if (!context.retired()) live.push_back(&context);
  }
  return live;
}

void Agent::on_driver_call(CUpti_CallbackId id, const CUpti_CallbackData& data) {
  const CallKind kind = calls_->kind(id);
  const bool entering = data.callbackSite == CUPTI_API_ENTER;

  if (kind == CallKind::kLaunch && entering && lets_pass(id, data)) return;
  if (kind == CallKind::kCreateContext) {
    if (entering && makes_new_context(id, data.functionParams)) launch_blocking::hide();
    if (entering) lifetimes_.creating(id, data.functionParams);
    if (!entering && succeeded(data)) lifetimes_.created(id, data.functionParams);
  } else if (kind == CallKind::kChangeMemory) {
    on_memory_call(id, data);
  } else if (joined_.load(std::memory_order_acquire)) {
    entering ? on_enter(kind, id, data) : on_return(kind, id, data);
  }
}

bool Agent::lets_pass(CUpti_CallbackId id, const CUpti_CallbackData& data) {
  Context* context = launched_.load(std::memory_order_acquire) ? context_of(data) : nullptr;
  if (context == nullptr || context->capturing() ||
      !launches_->selector().rejects_at_once(launched_function(id, data.functionParams), data.symbolName)) {
    return false;
  }
  context->admit();
  *data.correlationData = reinterpret_cast<uintptr_t>(context);
  return true;
}

void Agent::on_memory_call(CUpti_CallbackId id, const CUpti_CallbackData& data) {
  if (data.callbackSite == CUPTI_API_ENTER) {
    ApiPause::enter_call();
    *data.correlationData = kWrites;
    if (auto news = process_memory_.memory_calls.entering(id, data.functionParams); news && joined_) head_->send(*news);
    return;
  }
  const std::unique_ptr<const void, ApiPause::LeaveCall> call(*data.correlationData == kWrites ? this : nullptr);
  auto news =
      succeeded(data) ? process_memory_.memory_calls.succeeded(id, data.functionParams, data.context) : std::nullopt;
  if (news && joined_) head_->send(*news);
}

// Here rather than in the destruction callback, which runs under the driver's locks.
void Agent::on_context_release(CUpti_CallbackId id, const void* parameters) {
  const auto doomed = lifetimes_.releasing(id, parameters);
  if (!doomed) return;
  ApiPause::await();
  send_trace(false);
  launches_->graphs().forget_launches(*doomed);
  for (Context* context : contexts()) {
    if (*doomed == nullptr) context->wind_down(kFinalDrain);
    if (*doomed == context->handle()) context->dismantle(kFinalDrain);
  }
}

void Agent::on_enter(CallKind kind, CUpti_CallbackId id, const CUpti_CallbackData& data) {
  if (kind == CallKind::kReleaseContext) return on_context_release(id, data.functionParams);
  if (kind == CallKind::kProfilerStart) return launches_->selector().window().start();
  if (kind == CallKind::kProfilerStop) {
    launches_->selector().window().stop();
    return on_range_end();
  }
  Context* context = context_of(data);
  const bool launches = kind == CallKind::kLaunch || kind == CallKind::kGraphLaunch || kind == CallKind::kOpaqueLaunch;
  if (launches && !launched_.load(std::memory_order_relaxed) && !launched_.exchange(true)) head_->send(Launched{});
  const bool is_for_graph =
      kind == CallKind::kChangeGraph || kind == CallKind::kGraphLaunch || kind == CallKind::kBeginCapture;
  if (context != nullptr && is_for_graph) context->before_graph();
  if (kind == CallKind::kChangeGraph && !head_->settings().trace)
    return launches_->graphs().entering(id, data.functionParams);
  if (context == nullptr) return;
  if (head_->settings().trace) return tracer_ ? tracer_->note_call(data) : void();
  if (head_->settings().filter_mode == FilterMode::kPerGpu) context->device();  // It has a count to reach from now on.
  if (launches) {
    on_launch(*context, kind, id, data);
  } else if (kind == CallKind::kCopy || kind == CallKind::kSynchronousCopy) {
    ApiPause::enter_call();
    *data.correlationData = kWrites;
    context->before_copy();
  } else if (kind == CallKind::kBeginCapture) {
    context->capture_begins();
  }
}

void Agent::on_launch(Context& context, CallKind kind, CUpti_CallbackId id, const CUpti_CallbackData& data) {
  const bool selectable = kind != CallKind::kOpaqueLaunch && !stood_down_.load(std::memory_order_relaxed);
  const Handling handling =
      launches_->enter(context, selectable ? decode_launch(id, data.functionParams) : LaunchCall(), data);
  *data.correlationData =
      handling == Handling::kNone ? reinterpret_cast<uintptr_t>(&context) : kHandled + static_cast<uint64_t>(handling);
  if (kind != CallKind::kGraphLaunch) return;
  context.before_graph(true);              // It may have begun a range.
  if (context.has_open_results()) wake();  // Its nodes have been launched.
}

void Agent::on_return(CallKind kind, CUpti_CallbackId id, const CUpti_CallbackData& data) {
  const uint64_t trace = *data.correlationData;
  if (trace == kWrites) ApiPause::leave_call();
  if (head_->settings().trace) {
    // The process may end with no warning, by _exit or a signal, and what it has waited for should be in the trace.
    const bool has_waited = kind == CallKind::kSynchronise || kind == CallKind::kSynchronousCopy;
    return has_waited && tracer_ && !stood_down_ ? tracer_->send(Tracer::Occasion::kWait) : void();
  }
  if (kind == CallKind::kChangeGraph && succeeded(data))
    launches_->graphs().succeeded(id, data.functionParams, data.context);
  Context* context = kind != CallKind::kReleaseContext ? context_of(data) : nullptr;
  if (context == nullptr) return;
  if (trace > kHandled) {
    const auto handling = static_cast<Handling>(trace - kHandled);
    launches_->leave(*context, handling, decode_launch(id, data.functionParams), succeeded(data));
    if (handling > Handling::kCaptured) wake();
  } else if (kind == CallKind::kSynchronise || kind == CallKind::kSynchronousCopy) {
    notice_torch_profiler(*head_);
    per_thread<NvtxThread>().synchronised();
    context->synchronised();
    if (!head_->stopped()) report_coverage();  // The process may end with no warning.
    if (detach_tries_left_ > 0) try_to_detach(*context);
  } else if (kind == CallKind::kEndCapture || (kind == CallKind::kBeginCapture && !succeeded(data))) {
    context->capture_ended();
  }
}

void Agent::wake() {
  const std::lock_guard lock(mutex_);
  woken_ = true;
  wake_.notify_one();
}

void Agent::on_resource(CUpti_CallbackId id, const CUpti_ResourceData& data) {
  if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) join();
  const auto* module = static_cast<const CUpti_ModuleResourceData*>(data.resourceDescriptor);
  if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED) {
    process_memory_.modules.loaded(data.context, *module);
    if (joined_ && head_->settings().wants_code()) CubinKeeper::instance().loaded(data.context, *module);
  }
  if (id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING) {
    KernelCache::invalidate_all();
    process_memory_.modules.unloading(data.context, *module);
    CubinKeeper::instance().unloading(data.context, *module);
  }
  if (joined_ && tracer_) {
    if (id == CUPTI_CBID_RESOURCE_STREAM_CREATED) tracer_->stream_created(data.context, data.resourceHandle.stream);
    if (id == CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING) tracer_->forget(data.resourceHandle.stream);
    if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) tracer_->forget(data.context);
  }
  if (id == CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING)
    process_state().registry.forget_name(data.resourceHandle.stream);
  if (id != CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) return;
  KernelCache::invalidate_all();
  process_state().registry.forget_name(data.context);
  process_memory_.memory.remove(data.context);
  for (Context* context : contexts()) {
    if (context->handle() == data.context) context->retire();
  }
}

void Agent::on_range_end() {
  if (!forked_ && joined_ && head_->settings().by_range() && launches_->spans().review()) wake();
}

void Agent::on_group_end(bool begins) noexcept try {
  const ReentryGuard guard;
  if (!forked_ && joined_ && (!begins || (listening_ && !stood_down_))) launches_->on_group_end(begins);
} catch (const std::exception& error) {
  stand_down(error.what());
}

void Agent::on_communicator(const CommunicatorJoined& joined) {
  process_memory_.has_communicator = true;
  if (joined_ && !forked_) head_->send(joined);
}

void Agent::on_nccl_choice(const NcclChoice& choice) {
  if (joined_ && !forked_ && !stood_down_ && !head_->stopped()) head_->send(choice);
}

// cuptiFinalize detaches CUPTI from the whole process without a word, and leaves our profiler objects dangling.
bool Agent::check_attached() {
  uint32_t enabled = 0;
  if (!listening_ || (api().cuptiGetCallbackState(&enabled, subscriber_, CUPTI_CB_DOMAIN_DRIVER_API,
                                                  CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel) == CUPTI_SUCCESS &&
                      enabled != 0)) {
    return true;
  }
  listening_ = false;
  for (Context* context : contexts()) context->retire();
  if (detach_tries_left_ > 0) return false;  // We were about to.
  stand_down("the program has called cuptiFinalize, which detaches every tool. The results so far are kept");
  return false;
}

// Deadlines, and the end of profiling, on a thread of our own: the program may make no CUDA call for a long time.
void Agent::housekeep() {
  const ReentryGuard guard;
  for (bool hurry = false;;) {
    {
      std::unique_lock lock(mutex_);
      wake_.wait_for(lock, hurry ? 20us : kHousekeepingInterval, [&] { return std::exchange(woken_, false); });
    }
    const std::lock_guard working(housekeeping_);
    if (exiting_ || !check_attached()) return;
    hurry = false;
    launches_->unheld().send_if_due();
    const bool ending = stood_down_ || head_->stopped();
    bool ended = ending;
    for (Context* context : contexts()) {
      try {
        if (ending) {
          ended = context->wind_down(0s) && ended;
        } else {
          hurry = context->tend() || hurry;
        }
      } catch (const std::exception& error) {
        if (context->retired()) continue;
        context->retire();
        stand_down(error.what());
      }
    }
    if (ended) {
      if (stood_down_ || tracer_ || contexts().size() != 1) return stop_listening();
      detach_tries_left_ = kDetachTries;
      return;
    }
    try {
      if (tracer_) tracer_->send(Tracer::Occasion::kTimer);
    } catch (const std::exception& error) {
      stand_down(error.what());
    }
    report_filter_stats(false);
    report_coverage();
    report_if_finished();
  }
}

void Agent::stop_listening() {
  detach_tries_left_ = 0;
  if (listening_.exchange(false)) api().cuptiEnableAllDomains(0, subscriber_);
  for (Context* context : contexts()) context->retire();
}

// A context that has had a profiler stays half a microsecond a launch slower, until CUPTI itself is detached. That is
// safe only from an exit callback, and would end any tracing of the program's own.
void Agent::try_to_detach(Context& context) {
  const std::unique_lock alone(housekeeping_, std::try_to_lock);
  if (!alone || exiting_ || !listening_ || context.capturing()) return;
  if (contexts().size() != 1 || --detach_tries_left_ <= 0) return stop_listening();
  if (!context.await_idle(kDetachPatience) || context.has_launches_in_flight()) return;
  const bool is_ours_alone = !is_cupti_in_other_use(context.handle());
  stop_listening();
  if (is_ours_alone) api().cuptiFinalize();
}

void Agent::report_filter_stats(bool last) {
  if (auto filter_stats = launches_->selector().filter_stats().take(last)) head_->send(std::move(*filter_stats));
}

void Agent::report_coverage() {
  if (!head_->settings().once_per_work) return;
  const std::lock_guard covering(covering_);
  Coverage coverage{.process = head_->process()};
  {
    const std::lock_guard lock(mutex_);
    for (Context& context : contexts_) context.works().add_to(coverage);
  }
  has_coverage_ = has_coverage_ || !coverage.counts.empty();
  const bool has_news =
      std::exchange(covered_launches_, coverage.launches) != coverage.launches || !coverage.counts.empty();
  if (has_coverage_ && has_news) head_->send(std::move(coverage));
}

void Agent::report_if_finished() {
  if (finished_ || !launches_->selector().exhausted(contexts())) return;
  for (const Context* context : contexts()) {
    if (!context->is_settled()) return;
  }
  if (!finished_.exchange(true)) head_->send(Finished{});
}

void Agent::stand_down(const std::string& reason) noexcept try {
  join();
  if (stood_down_.exchange(true) || !joined_) return;
  const Process& process = head_->process();
  head_->tell(Notice::Level::kDegraded,
              fmt::format("Rank {} on {} goes on unprofiled: {}.", process.rank, process.host, reason));
  head_->send(AgentExit{});
} catch (...) {
  stood_down_ = true;
}

void Agent::on_exit() noexcept {
  // The pid too, because vfork and clone skip the fork handlers.
  if (!joined_ || forked_ || getpid() != head_->process().pid || exiting_.exchange(true)) return;
  const ReentryGuard guard;
  try {
    // Our own thread must not be inside CUPTI when its destructors run.
    const std::unique_lock idle(housekeeping_, std::chrono::system_clock::now() + 10s);
    check_attached();
    for (Context* context : contexts()) context->wind_down(kFinalDrain);
    send_trace(true);
  } catch (const std::exception& error) {
    stand_down(error.what());
  }
  try {
    for (Context* context : contexts()) context->retire();
    report_filter_stats(true);
    report_coverage();
    launches_->unheld().send_all();
    if (!stood_down_.exchange(true)) head_->send(AgentExit{head_->settings().reruns() && has_started_mpi()});
  } catch (const std::exception&) {
    return;
  }
}

void Agent::on_fork_child() {
  if (!forked_.exchange(true) && joined_) head_->abandon();
}

}  // namespace prof
