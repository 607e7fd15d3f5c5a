#include "injection/launch/launches.h"

#include "base/text.h"
#include "injection/annotations/nvtx_thread.h"
#include "injection/graphs/node_runner.h"
#include "injection/launch/device_group.h"
#include "injection/support/per_thread.h"

namespace prof {
namespace {

std::unique_ptr<ActiveLaunch> admitted(Context& context, std::unique_ptr<ActiveLaunch> launch,
                                       bool may_call_cuda = true) {
  if (launch) {
    launch->admit(may_call_cuda);
  } else {
    may_call_cuda ? context.admit() : context.admit_without_calls();
  }
  return launch;
}

NodeRunner& node_runner(const Context& context) { return per_thread<std::map<uint32_t, NodeRunner>>()[context.id()]; }

/// Returns why the graph cannot be run node by node, or "".
std::string obstacle_to_nodes(Context& context, const GraphPlan& plan) {
  if (!plan.opaque.empty()) return plan.opaque;
  if (plan.context != context.handle()) return "it was made in another context";
  // The runner's streams must not be made in a green context, with which they would die.
  const ContextScope scope = context.gpu().make_current();
  return node_runner(context).can_stand_in() ? "" : "this driver does not let prof run its nodes";
}

}  // namespace

std::unique_ptr<ActiveLaunch> Launches::enter(Context& context, const LaunchEntry& entry) {
  DeviceGroup& group = per_thread_and_capture<DeviceGroup>();
  if (entry.call.function == nullptr || context.capturing() || !group.is_too_late_for_calls(context))
    return admitted(context, route(context, entry));
  const bool by_range = rank_.settings().by_range();
  return admitted(context, by_range ? nullptr : group.take(pipeline_, context, entry.call, entry.symbol), false);
}

void Launches::on_group_end(bool begins) {
  DeviceGroup& group = per_thread_and_capture<DeviceGroup>();
  if (!begins) return group.finish();
  if (!rank_.stopped() && !rank_.settings().by_range() && !rank_.settings().trace) group.prepare(pipeline_);
}

std::unique_ptr<ActiveLaunch> Launches::route(Context& context, const LaunchEntry& entry) {
  const LaunchCall& call = entry.call;
  if (call.function == nullptr && call.graph == nullptr) return nullptr;
  if (context.capturing() && is_captured(call.stream)) {
    selector_.filter_stats().count(RejectReason::kCaptured);
    return std::make_unique<ActiveLaunch>(context, [this, stream = call.stream](bool succeeded) {
      if (succeeded) graphs_.captured(stream, per_thread<NvtxThread>().nccl().current());
    });
  }
  if (rank_.stopped()) return nullptr;
  if (rank_.settings().by_range()) return route_in_range(context, entry);
  if (call.graph != nullptr) return route_graph(context, entry);
  return pipeline_.enter(context, {call, entry.symbol, entry.driver_call.correlation_id});
}

std::unique_ptr<ActiveLaunch> Launches::route_in_range(Context& context, const LaunchEntry& entry) {
  const LaunchCall& call = entry.call;
  std::unique_ptr<ActiveLaunch> launch;
  if (!ranges_.is_open(context)) {
    const auto range = ranges_.range_here();
    if (!range || !selector_.window().running()) {
      const bool is_stopped = range || rank_.settings().nvtx.include.empty();
      selector_.filter_stats().count(is_stopped ? RejectReason::kStopped : RejectReason::kNvtx);
    } else if (ranges_.open(context, *range)) {
      const std::string title = range->name.empty() ? "range" : range->name;
      const KernelName name{title, title, title};
      launch = pipeline_.enter(context, {.call = call,
                                         .correlation_id = entry.driver_call.correlation_id,
                                         .workload = Workload::kRange,
                                         .name = &name});
      if (!ranges_.is_open(context)) context.range().is_open = false;  // Another thread has ended it meanwhile.
    }
  }
  const bool has_name = call.graph == nullptr && entry.symbol != nullptr;
  context.range().contents +=
      stable_hash(has_name ? entry.symbol : "") * (2 * Launch{.grid = call.grid, .block = call.block}.shape() + 1);
  return launch;
}

std::unique_ptr<ActiveLaunch> Launches::route_graph(Context& context, const LaunchEntry& entry) {
  const LaunchCall& call = entry.call;
  const auto plan = graphs_.plan_of(call.graph);
  const bool whole = rank_.settings().whole_graphs;
  const bool keeps_order = !whole && plan->context == context.handle();
  if (keeps_order) graphs_.await_last_launch(call.graph, call.stream);
  const bool is_selected = (whole && selector_.passes(graph_name_)) || selector_.may_select(*plan);
  const bool by_node = is_selected && !whole && !context.capturing();
  const std::string obstacle = by_node ? obstacle_to_nodes(context, *plan) : "";
  // A launch from before a capture may still be running on another stream, and only the driver can wait for that.
  const bool follows_unseen_launch = rank_.settings().is_capture() && !graphs_.knows_last_launch(call.graph);
  const bool is_only_counted = by_node && obstacle.empty() && (selector_.is_before_window() || follows_unseen_launch);
  if (is_only_counted) count_nodes(context, *plan, entry);
  if (!is_selected || is_only_counted || (!whole && !by_node)) {
    if (!keeps_order || !plan->opaque.empty()) return nullptr;
    // A later launch of this graph may be run node by node, and then has to wait for this one.
    return std::make_unique<ActiveLaunch>(context, [this, graph = call.graph, stream = call.stream](bool succeeded) {
      if (succeeded) graphs_.note_launch(graph, stream);
    });
  }
  const LaunchInfo graph{.call = call,
                         .correlation_id = entry.driver_call.correlation_id,
                         .workload = Workload::kGraph,
                         .plan = plan.get(),
                         .name = &graph_name_};
  if (by_node && obstacle.empty()) {
    run_by_node(context, graph, entry.driver_call);
    return nullptr;
  }
  if (by_node) {
    rank_.tell(Notice::Level::kWarning, "A CUDA graph cannot be measured node by node, as " + obstacle +
                                            ". It gets counters as a whole, and its kernels get their durations.");
  }
  return pipeline_.enter(context, graph);
}

void Launches::count_nodes(Context& context, const GraphPlan& plan, const LaunchEntry& entry) {
  for (size_t index = 0; index < plan.nodes.size(); ++index) {
    const GraphPlan::Node& node = plan.nodes[index];
    if (!node.kernel || !node.enabled) continue;
    const LaunchCall call = node.kernel->call();
    pipeline_.enter(context, {.call = call,
                              .symbol = node.kernel->symbol(),
                              .correlation_id = entry.driver_call.correlation_id,
                              .workload = Workload::kNode,
                              .plan = &plan,
                              .node = index,
                              .graph_stream = entry.call.stream,
                              .is_before_window = true});
  }
}

void Launches::run_by_node(Context& context, const LaunchInfo& graph, const DriverCall& driver_call) {
  std::exception_ptr failure;
  const auto run = [&](size_t node, CUstream stream) { return run_node(context, graph, node, stream, failure); };
  node_runner(context).run(*graph.plan, graph.call.stream, run, driver_call);
  graphs_.note_launch(graph.call.graph, graph.call.stream);
  if (failure) std::rethrow_exception(failure);
}

CUresult Launches::run_node(Context& context, const LaunchInfo& graph, size_t index, CUstream stream,
                            std::exception_ptr& failure) {
  // The program's graph has to run to its end, whatever becomes of the profiler.
  const auto attempt = [&](const auto& action) {
    try {
      action();
      return true;
    } catch (const std::exception&) {
      if (!failure) failure = std::current_exception();
      return false;
    }
  };
  const GraphPlan::Node& node = graph.plan->nodes[index];
  if (node.action) {
    const auto writing = ApiPause::call();
    attempt([&] { context.before_copy(); });
    return node.action(stream);
  }
  if (!node.kernel) return CUDA_SUCCESS;
  LaunchCall call = node.kernel->call();
  call.stream = stream;
  const LaunchInfo info{.call = call,
                        .symbol = node.kernel->symbol(),
                        .correlation_id = graph.correlation_id,
                        .workload = Workload::kNode,
                        .plan = graph.plan,
                        .node = index,
                        .graph_stream = graph.call.stream};
  std::unique_ptr<ActiveLaunch> launch;
  const bool entered = attempt(
      [&] { launch = admitted(context, failure || rank_.stopped() ? nullptr : pipeline_.enter(context, info)); });
  const CUresult result = call.make();
  if (entered) attempt([&] { launch ? launch->finish(result == CUDA_SUCCESS) : context.depart(); });
  return result;
}

}  // namespace prof
