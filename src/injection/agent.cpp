#include "injection/agent.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdio>
#include <utility>

#include "injection/kernel_cache.h"
#include "injection/launch_blocking.h"
#include "injection/nvtx_registry.h"
#include "injection/other_tools.h"

namespace prof {
namespace {

using namespace std::chrono_literals;

constexpr Duration kHousekeepingInterval = 50ms;
constexpr Duration kFinalDrain = 2s;

bool succeeded(const CUpti_CallbackData& data) {
  return *static_cast<const CUresult*>(data.functionReturnValue) == CUDA_SUCCESS;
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
  calls_.emplace();
  for (const auto id : {CUPTI_CBID_RESOURCE_CONTEXT_CREATED, CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING,
                        CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING, CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING}) {
    PROF_CALL(cuptiEnableCallback, 1, subscriber_, CUPTI_CB_DOMAIN_RESOURCE, id);
  }
  calls_->enable(subscriber_);
  listening_ = true;
}

void Agent::join() {
  std::call_once(join_once_, [this] {
    try {
      head_ = std::make_unique<HeadClient>(socket_);
    } catch (const HeadClient::NotTargeted&) {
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
    profiler_ = std::make_unique<Profiler>(*head_);
    joined_ = true;
    start_agent_thread("prof-agent", [this] { housekeep(); });
  });
}

Context* Agent::context_of(const CUpti_CallbackData& data) {
  static thread_local Context* last = nullptr;
  if (last != nullptr && last->handle() == data.context && !last->retired()) [[likely]] {
    return last;
  }
  if (data.context == nullptr) return nullptr;
  const std::lock_guard lock(mutex_);
  for (Context& context : contexts_) {
    if (context.handle() == data.context && !context.retired()) return last = &context;
  }
  return last = &contexts_.emplace_back(data.context, data.contextUid, *head_);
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

  if (kind == CallKind::kCreateContext) {
    if (entering && makes_new_context(id, data.functionParams)) launch_blocking::hide();
  } else if (joined_.load(std::memory_order_acquire)) {
    entering ? on_enter(kind, id, data) : on_return(kind, id, data);
  }
}

void Agent::on_enter(CallKind kind, CUpti_CallbackId id, const CUpti_CallbackData& data) {
  if (kind == CallKind::kReleaseContext) {
    // Here rather than in the destruction callback, which runs under the driver's locks.
    for (Context* context : contexts()) context->wind_down(kFinalDrain);
    return;
  }
  if (kind == CallKind::kProfilerStart) return profiler_->screening().window().start();
  if (kind == CallKind::kProfilerStop) return profiler_->screening().window().stop();
  Context* context = context_of(data);
  if (context == nullptr) return;
  if (head_->settings().filter_mode == FilterMode::kPerGpu) context->device();  // It has a count to reach from now on.
  if (kind == CallKind::kLaunch || kind == CallKind::kOpaqueLaunch) {
    if (!launched_.load(std::memory_order_relaxed) && !launched_.exchange(true)) head_->send(Launched{});
    if (kind == CallKind::kOpaqueLaunch) profiler_->screening().census().count(Hurdle::kGraph);
    const bool selectable = kind == CallKind::kLaunch && !stood_down_.load(std::memory_order_relaxed);
    const LaunchCall call = selectable ? decode_launch(id, data.functionParams) : LaunchCall();
    const auto handling =
        call.function != nullptr ? profiler_->before_launch(*context, call, data) : Profiler::Handling::kNone;
    if (handling == Profiler::Handling::kMeasured) {
      *data.correlationData = kMeasured;
      measured_ = true;
      return;
    }
    context->admit();
    *data.correlationData = handling == Profiler::Handling::kWatched ? kWatched : reinterpret_cast<uintptr_t>(context);
  } else if (kind == CallKind::kCopy || kind == CallKind::kSynchronousCopy) {
    context->before_copy();
  } else if (kind == CallKind::kBeginCapture) {
    context->capture_begins();
  }
}

void Agent::on_return(CallKind kind, CUpti_CallbackId id, const CUpti_CallbackData& data) {
  Context* context = kind != CallKind::kReleaseContext ? context_of(data) : nullptr;

  if (kind == CallKind::kShareMemory && succeeded(data)) {
    if (const auto exported = profiler_->peer_memory().observe(id, data.functionParams)) head_->send(*exported);
  }
  if (context == nullptr) return;
  if (*data.correlationData == kWatched) context->depart();
  if (*data.correlationData != kUntouched) {
    const Context::Lane lane(context);
    context->launch_returned(succeeded(data));
  } else if (kind == CallKind::kSynchronise || kind == CallKind::kSynchronousCopy) {
    notice_torch_profiler(*head_);
    return context->synchronised();
  } else if (kind == CallKind::kEndCapture || (kind == CallKind::kBeginCapture && !succeeded(data))) {
    return context->capture_ended();
  } else {
    return;
  }
  const std::lock_guard lock(mutex_);
  woken_ = true;
  wake_.notify_one();
}

void Agent::on_resource(CUpti_CallbackId id, const CUpti_ResourceData& data) {
  if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) join();
  if (id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING) KernelCache::invalidate_all();
  if (id == CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING)
    NvtxRegistry::instance().forget_name(data.resourceHandle.stream);
  if (id != CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) return;
  KernelCache::invalidate_all();
  NvtxRegistry::instance().forget_name(data.context);
  for (Context* context : contexts()) {
    if (context->handle() == data.context) context->retire();
  }
}

void Agent::on_communicator(const CommunicatorJoined& joined) {
  if (joined_ && !forked_) head_->send(joined);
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
    const bool ending = stood_down_ || head_->dismissed();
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
      if (listening_.exchange(false)) api().cuptiEnableAllDomains(0, subscriber_);
      for (Context* context : contexts()) context->retire();
      return;
    }
    report_census(false);
    report_if_finished();
  }
}

void Agent::report_census(bool last) {
  if (auto census = profiler_->screening().census().take(last)) head_->send(std::move(*census));
}

void Agent::report_if_finished() {
  if (finished_ || !profiler_->screening().exhausted(contexts())) return;
  for (const Context* context : contexts()) {
    if (context->has_open_results()) return;
  }
  if (!finished_.exchange(true)) head_->send(Finished{});
}

void Agent::stand_down(const std::string& reason) noexcept try {
  join();
  if (stood_down_.exchange(true) || !joined_) return;
  const Process& process = head_->process();
  head_->tell(Notice::Level::kDegraded,
              fmt::format("Rank {} on {} goes on unprofiled: {}.", process.rank, process.host, reason));
  head_->send(Goodbye{});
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
  } catch (const std::exception& error) {
    stand_down(error.what());
  }
  try {
    for (Context* context : contexts()) context->retire();
    report_census(true);
    if (!stood_down_.exchange(true)) head_->send(Goodbye{});
  } catch (const std::exception&) {
    return;
  }
}

void Agent::on_fork_child() {
  if (!forked_.exchange(true) && joined_) head_->abandon();
}

}  // namespace prof
