#include "injection/agent.h"

#include <fmt/format.h>
#include <unistd.h>

#include "base/log.h"
#include "injection/annotations/nvtx_thread.h"
#include "injection/cuda/other_tools.h"
#include "injection/nccl/launch_blocking.h"
#include "injection/samplers/cubin_keeper.h"
#include "injection/select/kernel_cache.h"
#include "injection/support/per_thread.h"
#include "injection/support/threads.h"
#include "model/traffic.h"

namespace prof {
namespace {

bool succeeded(const CUpti_CallbackData& data) {
  return *static_cast<const CUresult*>(data.functionReturnValue) == CUDA_SUCCESS;
}

Context* context_of(RankProfiler& profiler, const CUpti_CallbackData& data) {
  return profiler.contexts().find_or_add(data.context, data.contextUid);
}

bool is_launch(CallKind kind) {
  return kind == CallKind::kLaunch || kind == CallKind::kGraphLaunch || kind == CallKind::kOpaqueLaunch;
}

bool is_wait(CallKind kind) { return kind == CallKind::kSynchronise || kind == CallKind::kSynchronousCopy; }

bool ends_stream_capture(CallKind kind, const CUpti_CallbackData& data) {
  return kind == CallKind::kEndCapture || (kind == CallKind::kBeginCapture && !succeeded(data));
}

void trace_call(RankProfiler& profiler, Tracer& tracer, CallKind kind, const CUpti_CallbackData& data,
                NumberedCalls calls) {
  if (kind == CallKind::kBeginCapture) return tracer.activity().capture_begins();
  if (kind == CallKind::kSynchronise || kind == CallKind::kEndCapture) return;
  const bool is_graph = kind == CallKind::kGraphLaunch;
  const auto rejected = tracer.note_call(data, is_graph);
  tracer.note_nccl_calls(data, std::move(calls));
  FilterStatsCollector& filter_stats = profiler.selector().filter_stats();
  if (filter_stats.closed() || (kind != CallKind::kLaunch && !is_graph)) return;
  if (!rejected) return filter_stats.close();
  if (profiler.rank().settings().trace) filter_stats.count(*rejected);  // Under --top, the selector has counted it.
}

void profile_return(RankProfiler& profiler, CallKind kind, const CUpti_CallbackData& data) {
  if (Tracer* tracer = profiler.tracer()) {
    if (ends_stream_capture(kind, data)) tracer->activity().capture_ended();
    // The process may end with no warning, by _exit or a signal, and what it has waited for should be in the trace.
    if (is_wait(kind) && !profiler.has_stood_down()) {
      tracer->after_wait();
      profiler.advance_top(true);
    }
  }
  if (profiler.rank().settings().trace || !(is_wait(kind) || ends_stream_capture(kind, data))) return;
  Context* context = context_of(profiler, data);
  if (context == nullptr) return;
  if (!is_wait(kind)) return context->capture_ended();
  notice_torch_profiler(profiler.rank());
  per_thread<NvtxThread>().synchronised();
  profiler.synchronised(*context);
}

}  // namespace

void Agent::join() {
  std::call_once(join_once_, [this] {
    try {
      auto* connection = new ProfConnection(socket_);
      const Settings& settings = connection->rank().settings();
      follows_graphs_ = !settings.trace;
      follows_labels_ = settings.trace || settings.top > 0 || settings.is_standby();
      if (follows_labels_ && subscription_.is_on()) subscription_.follow_graph_nodes();
      if (settings.is_standby()) standby_ = new Standby(*connection, subscription_, history_, profiler_);
      connection->start(standby_);
      if (standby_ != nullptr) {
        standby_->start_thread();
      } else {
        auto* profiler = new RankProfiler(connection->rank(), *connection, subscription_, history_);
        profiler_.publish_for_good(profiler);
        start_agent_thread("prof-agent", [profiler] {
          const ReentryGuard guard;
          if (profiler->run()) profiler->end_for_good();
        });
      }
      connection_ = connection;
    } catch (const ProfConnection::NotTargeted&) {
      return;
    } catch (const CommunicatorError& error) {
      log_to_stderr(
          LogLevel::kWarning,
          fmt::format("Process {} is not profiled: {}. A rank on another node, or in a container with its own "
                      "network, needs its own prof: put prof after the launcher, with --communicator tcp.",
                      getpid(), error.what()));
    }
  });
}

bool Agent::needs_exit_handler() {
  const bool has_traced = renewed_for_trace_.load(std::memory_order_relaxed);
  const bool has_measured = renewed_for_counters_.load(std::memory_order_relaxed);
  if ((has_measured && (has_traced || standby_ == nullptr)) || !has_launched_.load(std::memory_order_acquire))
    return false;
  const Profiler profiler = profiler_.use();
  if (!profiler) return false;
  if (!has_measured && profiler->rank().activity().has_measured) return !renewed_for_counters_.exchange(true);
  return !has_traced && profiler->tracer() != nullptr && !renewed_for_trace_.exchange(true);
}

void Agent::on_driver_call(CUpti_CallbackId id, const CUpti_CallbackData& data) {
  const CallKind kind = subscription_.kind_of(id);
  const bool entering = data.callbackSite == CUPTI_API_ENTER;
  if (kind == CallKind::kCreateContext) {
    if (entering && makes_new_context(id, data.functionParams)) launch_blocking::hide();
    if (entering) lifetimes_.creating(id, data.functionParams);
    if (!entering && succeeded(data)) lifetimes_.created(id, data.functionParams);
  } else if (kind == CallKind::kChangeMemory) {
    on_memory_call(id, data);
  } else if (connection() != nullptr) {
    entering ? on_enter(kind, id, data) : on_return(kind, id, data);
  }
}

bool Agent::lets_pass(RankProfiler& profiler, CUpti_CallbackId id, const CUpti_CallbackData& data) {
  if (!has_launched_.load(std::memory_order_acquire) || profiler.rank().settings().trace) return false;
  Context* context = context_of(profiler, data);
  if (context == nullptr || context->capturing() ||
      !profiler.selector().rejects_at_once(launched_function(id, data.functionParams), data.symbolName)) {
    return false;
  }
  context->admit();
  *data.correlationData = reinterpret_cast<uintptr_t>(context) | kAdmission;
  return true;
}

void Agent::on_memory_call(CUpti_CallbackId id, const CUpti_CallbackData& data) {
  const auto send = [&](const auto& news) {
    if (news && connection() != nullptr) connection()->send(*news);
  };
  MemoryCalls& calls = history_.memory.memory_calls;
  if (data.callbackSite == CUPTI_API_ENTER) {
    ApiPause::enter_call();
    *data.correlationData = kMemoryCall;
    return send(calls.entering(id, data.functionParams));
  }
  const std::unique_ptr<const void, ApiPause::LeaveCall> call(*data.correlationData == kMemoryCall ? this : nullptr);
  if (succeeded(data)) send(calls.succeeded(id, data.functionParams, data.context));
}

Agent::SeenLaunch Agent::note_launch(CallKind kind, CUpti_CallbackId id, const CUpti_CallbackData& data) {
  if (!has_launched_.load(std::memory_order_relaxed) && !has_launched_.exchange(true)) connection()->send(Launched{});
  SeenLaunch launch;
  if (kind != CallKind::kOpaqueLaunch) launch.call = decode_launch(id, data.functionParams);
  const char* symbol = kind == CallKind::kLaunch ? data.symbolName : nullptr;
  per_thread<NvtxThread>().nccl().note_launch(symbol, launch.call.stream);
  if (standby_ != nullptr) standby_->before_launch(launch.call, symbol, data.context);
  if (follows_labels_) launch.nccl = history_.labels.count_calls(launch.call, data.contextUid);
  return launch;
}

void Agent::on_enter(CallKind kind, CUpti_CallbackId id, const CUpti_CallbackData& data) {
  // On standby every launch is noted, and a capture may begin meanwhile.
  const bool is_kernel = kind == CallKind::kLaunch;
  if (is_kernel && standby_ == nullptr && lets_pass(*profiler_.use(), id, data)) return;
  SeenLaunch launch = is_launch(kind) ? note_launch(kind, id, data) : SeenLaunch();
  const bool is_mark = kind == CallKind::kProfilerStart || kind == CallKind::kProfilerStop;
  if (standby_ != nullptr && is_mark) standby_->mark(kind == CallKind::kProfilerStart, data.context);
  if (standby_ != nullptr && kind == CallKind::kBeginCapture) standby_->stream_capture_begins();

  Profiler profiler = profiler_.use();
  if (kind == CallKind::kReleaseContext) {
    // The callback for a context's destruction would be too late, as it runs under the driver's locks.
    const auto doomed = lifetimes_.releasing(id, data.functionParams);
    if (doomed && profiler) profiler->before_destroy(*doomed);
  } else if (profiler && is_mark) {
    profiler->mark(kind == CallKind::kProfilerStart);
    if (kind == CallKind::kProfilerStop) on_range_end();
  } else if (profiler && !(is_kernel && standby_ != nullptr && lets_pass(*profiler, id, data))) {
    profile_call(profiler, kind, data, launch);
  }
  if (kind != CallKind::kChangeGraph) return;
  if (follows_labels_) GraphLabels::begin_change();
  if (follows_graphs_) history_.graphs.entering(id, data.functionParams);
}

void Agent::profile_call(Profiler& profiler, CallKind kind, const CUpti_CallbackData& data, SeenLaunch& launch) {
  const Settings& settings = profiler->rank().settings();
  Context* context = context_of(*profiler, data);
  if (context == nullptr) return;
  if (kind == CallKind::kChangeGraph || kind == CallKind::kGraphLaunch || kind == CallKind::kBeginCapture)
    context->before_graph();
  if (kind == CallKind::kChangeGraph) return;
  Tracer* tracer = profiler->tracer();
  if (is_launch(kind) && profiler->sampler() != nullptr) profiler->sampler()->before_launch(data);
  if (!settings.trace) {
    if (settings.filter_mode == FilterMode::kPerGpu) context->device();  // From now on, -c waits for this GPU too.
    if (is_launch(kind)) {
      profile_launch(profiler, *context, data, profiler->has_stood_down() ? LaunchCall() : launch.call);
    } else if (kind == CallKind::kCopy || kind == CallKind::kSynchronousCopy) {
      ApiPause::enter_call();
      *data.correlationData = kMemoryCall;
      context->before_copy();
    } else if (kind == CallKind::kBeginCapture) {
      context->capture_begins();
    }
  }
  if (tracer != nullptr) trace_call(*profiler, *tracer, kind, data, std::move(launch.nccl));
}

void Agent::profile_launch(Profiler& profiler, Context& context, const CUpti_CallbackData& data,
                           const LaunchCall& call) {
  auto launch = profiler->launches().enter(context, {call, data.symbolName, data});
  if (launch) profiler.suspend();  // The exit callback needs it.
  *data.correlationData = launch ? reinterpret_cast<uintptr_t>(launch.release()) | kActiveLaunch
                                 : reinterpret_cast<uintptr_t>(&context) | kAdmission;
  if (call.graph == nullptr) return;
  context.before_graph(true);                        // The launch may have begun a range.
  if (context.has_open_results()) profiler->wake();  // Its nodes may have been launched already.
}

void Agent::on_return(CallKind kind, CUpti_CallbackId id, const CUpti_CallbackData& data) {
  const uint64_t held = *data.correlationData;
  if (held == kMemoryCall) ApiPause::leave_call();
  if ((held & kTagBits) == kActiveLaunch) {
    const Profiler profiler = profiler_.resume();
    const std::unique_ptr<ActiveLaunch> launch(untag<ActiveLaunch>(held));
    const bool is_selected = launch->is_selected();
    launch->finish(succeeded(data));
    return is_selected && profiler ? profiler->wake() : void();
  }
  if (kind == CallKind::kChangeGraph) {
    if (follows_labels_)
      history_.labels.graphs.end_change(id, data.functionParams, succeeded(data), data.correlationId);
    if (follows_graphs_ && succeeded(data)) history_.graphs.succeeded(id, data.functionParams, data.context);
  }
  if (const Profiler profiler = profiler_.use()) profile_return(*profiler, kind, data);
  if (standby_ == nullptr || !standby_->has_stream_capture()) return;
  if (ends_stream_capture(kind, data)) standby_->stream_capture_ended();
  if (kind == CallKind::kLaunch && succeeded(data))
    history_.graphs.captured(decode_launch(id, data.functionParams).stream, per_thread<NvtxThread>().nccl().current());
}

void Agent::on_resource(CUpti_CallbackId id, const CUpti_ResourceData& data) {
  if (id == CUPTI_CBID_RESOURCE_CONTEXT_CREATED) return join();
  const Settings* settings = connection() != nullptr ? &connection()->rank().settings() : nullptr;
  TraceLabels* labels = settings != nullptr && follows_labels_ ? &history_.labels : nullptr;
  const auto* module = static_cast<const CUpti_ModuleResourceData*>(data.resourceDescriptor);
  if (id == CUPTI_CBID_RESOURCE_MODULE_LOADED) {
    history_.memory.modules.loaded(data.context, *module);
    if (settings != nullptr && (settings->wants_code() || settings->is_standby()))
      CubinKeeper::instance().loaded(data.context, *module);
  } else if (id == CUPTI_CBID_RESOURCE_MODULE_UNLOAD_STARTING) {
    forget_handles();
    history_.memory.modules.unloading(data.context, *module);
    CubinKeeper::instance().unloading(data.context, *module);
  } else if (GraphLabels::follows(id)) {
    if (labels != nullptr) labels->on_node(id, *static_cast<const CUpti_GraphData*>(data.resourceDescriptor));
  } else if (id == CUPTI_CBID_RESOURCE_STREAM_CREATED) {
    if (labels != nullptr) labels->tracks.stream_created(data.context, data.resourceHandle.stream);
  } else if (id == CUPTI_CBID_RESOURCE_STREAM_DESTROY_STARTING) {
    if (labels != nullptr) labels->tracks.forget(data.resourceHandle.stream);
    process_state().registry.forget_name(data.resourceHandle.stream);
  } else if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) {
    if (labels != nullptr) labels->tracks.forget(data.context);
    forget_handles();
    process_state().registry.forget_name(data.context);
    history_.memory.memory.remove(data.context);
    const Profiler profiler = profiler_.use();
    if (!profiler) return;
    for (Context* context : profiler->contexts().live()) {
      if (context->handle() == data.context) context->mark_destroyed();
    }
  }
}

void Agent::forget_handles() {
  KernelCache::invalidate_all();
  if (connection() != nullptr && standby_ != nullptr) standby_->forget_handles();
}

void Agent::on_range_end() {
  const Profiler profiler = profiler_.use();
  if (profiler && profiler->rank().settings().by_range() && profiler->launches().ranges().close_ended())
    profiler->wake();
}

void Agent::on_group_end(bool begins) noexcept try {
  const ReentryGuard guard;
  // The group may hold launches of its profiler from the one call to the other.
  Profiler& of_group = per_thread<Profiler>();
  if (begins) of_group = profiler_.use();
  const Profiler ending = begins ? Profiler() : std::exchange(of_group, {});
  if (ending) ending->launches().on_group_end(false);
  if (of_group && subscription_.is_on() && !of_group->has_stood_down()) of_group->launches().on_group_end(true);
} catch (const std::exception& error) {
  stand_down(error.what());
}

void Agent::on_communicator(const CommunicatorJoined& joined) {
  history_.memory.has_communicator = true;
  history_.labels.numbers.join(joined);
  if (connection() != nullptr) connection()->send(joined);
}

void Agent::on_communicator_closed(uint64_t communicator, int comm_rank) {
  if (!forked_) history_.labels.numbers.leave(communicator, comm_rank);
}

void Agent::on_nccl_choice(const NcclChoice& choice) {
  const Profiler profiler = profiler_.use();
  if (profiler && !profiler->has_stood_down() && !profiler->rank().stopped()) profiler->rank().send(choice);
}

void Agent::on_copy_engines(std::string_view operation) {
  const Profiler profiler = profiler_.use();
  if (!profiler || profiler->has_stood_down() || profiler->rank().stopped()) return;
  profiler->rank().tell(Notice::Level::kInfo,
                        fmt::format("NCCL runs {} calls on the copy engines. Those launch no kernel, so they have no "
                                    "counters, gate or label; --trace shows them as copies.",
                                    operation_name(operation)));
}

void Agent::stand_down(const std::string& reason) noexcept try {
  join();  // Only a rank can tell the user.
  if (const Profiler profiler = profiler_.use()) return profiler->stand_down(reason);
  if (connection() == nullptr || !connection()->rank().stop()) return;
  Rank& rank = connection()->rank();
  rank.tell(Notice::Level::kWarning, fmt::format("{} cannot be captured: {}.", rank.name_and_host(), reason));
  rank.send(AgentExit{});
  subscription_.stop();
} catch (...) {
  return;
}

void Agent::on_exit() noexcept try {
  // vfork and clone skip the fork handlers, so the pid is checked too.
  if (connection() == nullptr || getpid() != connection()->rank().process().pid) return;
  const ReentryGuard guard;
  standby_ != nullptr ? standby_->on_exit() : profiler_.use()->on_exit();
} catch (const std::exception&) {
  return;
}

void Agent::on_fork_child() {
  forked_ = true;
  stop_debug_log();
  profiler_.withdraw();
  if (ProfConnection* parents = connection_.exchange(nullptr)) parents->abandon();
}

}  // namespace prof
