#include "injection/launch/launches.h"

#include "base/text.h"
#include "injection/annotations/nvtx_thread.h"
#include "injection/graphs/node_runner.h"
#include "injection/launch/device_group.h"
#include "injection/support/per_thread.h"

namespace prof {
namespace {

KernelName plain_name(const std::string& name) { return {name, name, name}; }

Handling admitted(Context& context, Handling handling) {
  if (handling < Handling::kMeasured) context.admit();
  return handling;
}

}  // namespace

Launches::Launches(SupervisorClient& head, ProcessMemory& process_memory, Profiler::Contexts contexts)
    : head_(head),
      profiler_(head, process_memory, std::move(contexts)),
      graphs_(process_memory.memory),
      spans_(head.settings(), selector().window()) {}

Handling Launches::enter(Context& context, const LaunchCall& call, const CUpti_CallbackData& data) {
  if (call.function != nullptr && !context.capturing() && per_thread<DeviceGroup>().is_too_late_for_calls(context))
    return enter_without_calls(context, call, data.symbolName);
  return admitted(context, select(context, call, data));
}

Handling Launches::enter_without_calls(Context& context, const LaunchCall& call, const char* symbol) {
  const Handling handling =
      head_.settings().by_range() ? Handling::kNone : per_thread<DeviceGroup>().take(profiler_, context, call, symbol);
  if (handling < Handling::kMeasured) context.admit_without_calls();
  return handling;
}

void Launches::on_group_end(bool begins) {
  DeviceGroup& group = per_thread<DeviceGroup>();
  if (!begins) return group.finish(profiler_);
  if (!head_.stopped() && !head_.settings().by_range() && !head_.settings().trace) group.prepare(profiler_);
}

void Launches::leave(Context& context, Handling handling, const LaunchCall& call, bool succeeded) {
  if (handling < Handling::kMeasured) context.depart();
  if (handling > Handling::kCaptured) profiler_.after_launch(context, handling, succeeded);
  if (handling == Handling::kNoted && succeeded) graphs_.note_launch(call.graph, call.stream);
  if (handling == Handling::kCaptured && succeeded)
    graphs_.captured(call.stream, per_thread<NvtxThread>().nccl().current());
}

Handling Launches::select(Context& context, const LaunchCall& call, const CUpti_CallbackData& data) {
  if ((call.function == nullptr && call.graph == nullptr) || head_.stopped()) return Handling::kNone;
  if (context.capturing() && is_captured(call.stream)) {
    selector().filter_stats().count(RejectReason::kCaptured);
    return Handling::kCaptured;
  }
  if (head_.settings().by_range()) return select_in_range(context, call, data);
  if (call.graph != nullptr) return select_graph(context, call, data);
  return profiler_.before_launch(context, {call, data.symbolName, data.correlationId});
}

Handling Launches::select_in_range(Context& context, const LaunchCall& call, const CUpti_CallbackData& data) {
  Handling handling = Handling::kNone;
  if (!spans_.is_open(context)) {
    const auto range = spans_.range_here();
    if (!range || !selector().window().running()) {
      selector().filter_stats().count(range || head_.settings().nvtx.include.empty() ? RejectReason::kStopped
                                                                                     : RejectReason::kNvtx);
    } else if (spans_.open(context, *range)) {
      const KernelName name = plain_name(range->name.empty() ? "range" : range->name);
      handling = profiler_.before_launch(
          context, {.call = call, .correlation_id = data.correlationId, .workload = Workload::kRange, .name = &name});
      if (!spans_.is_open(context)) context.end_span();  // Another thread has ended it meanwhile.
    }
  }
  const bool named = call.graph == nullptr && data.symbolName != nullptr;
  context.add_to_span(stable_hash(named ? data.symbolName : "") *
                      (2 * Launch{.grid = call.grid, .block = call.block}.shape() + 1));
  return handling;
}

Handling Launches::select_graph(Context& context, const LaunchCall& call, const CUpti_CallbackData& data) {
  static const auto* const name = new KernelName(plain_name("graph"));
  const auto plan = graphs_.plan_of(call.graph);
  const bool whole = head_.settings().whole_graphs;
  const bool keeps_order = !whole && plan->context == context.handle();
  if (keeps_order) graphs_.await_last_launch(call.graph, call.stream);
  const Handling left_alone = keeps_order && plan->opaque.empty() ? Handling::kNoted : Handling::kNone;
  if (!(whole && selector().passes(*name)) && !selector().may_select(*plan)) return left_alone;

  if (!whole) {
    if (context.capturing()) return left_alone;  // Nothing can be measured until that is over.
    NodeRunner& runner = per_thread<std::map<const Context*, NodeRunner>>()[&context];
    std::string obstacle = plan->opaque;
    if (obstacle.empty() && plan->context != context.handle()) obstacle = "it was made in another context";
    if (obstacle.empty() && !runner.can_stand_in()) obstacle = "this driver does not let prof run its nodes";
    if (obstacle.empty()) {
      NodeRun run{context, *plan, call.stream, data.correlationId};
      runner.run(
          *plan, call.stream, [&](size_t node, CUstream stream) { return run_node(run, node, stream); }, data);
      graphs_.note_launch(call.graph, call.stream);
      if (run.failure) std::rethrow_exception(run.failure);
      return Handling::kNone;
    }
    head_.tell(Notice::Level::kWarning, "A CUDA graph cannot be measured node by node, as " + obstacle +
                                            ". It gets counters as a whole, and its kernels get their durations.");
  }
  return profiler_.before_launch(context, {.call = call,
                                           .correlation_id = data.correlationId,
                                           .workload = Workload::kGraph,
                                           .plan = plan.get(),
                                           .name = name});
}

CUresult Launches::run_node(NodeRun& run, size_t index, CUstream stream) {
  // The program's graph has to run to its end, whatever becomes of the profiler.
  const auto attempt = [&](const auto& action) {
    try {
      action();
    } catch (const std::exception&) {
      if (!run.failure) run.failure = std::current_exception();
    }
  };
  const GraphPlan::Node& node = run.plan.nodes[index];
  if (node.action) {
    const auto writing = ApiPause::call();
    attempt([&] { run.context.before_copy(); });
    return node.action(stream);
  }
  if (!node.kernel) return CUDA_SUCCESS;
  LaunchCall call = node.kernel->call();
  call.stream = stream;
  const LaunchInfo subject{call,      node.kernel->symbol(), run.correlation_id, Workload::kNode, &run.plan, index,
                           run.stream};
  std::optional<Handling> handling;
  attempt([&] {
    const bool over = run.failure || head_.stopped();
    handling = admitted(run.context, over ? Handling::kNone : profiler_.before_launch(run.context, subject));
  });
  const CUresult result = call.make();
  if (handling) attempt([&] { leave(run.context, handling.value_or(Handling::kNone), call, result == CUDA_SUCCESS); });
  return result;
}

}  // namespace prof
