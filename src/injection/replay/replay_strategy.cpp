#include "injection/replay/replay_strategy.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "filter/syntax/kernel_name.h"
#include "injection/cuda/kernel_timer.h"

namespace prof {
namespace {

class SinglePass : public Measurement {
 public:
  explicit SinglePass(Context& context) : context_(context) {}

  Kind kind() const override { return Kind::kPass; }
  void finish(bool launched) override {
    call_.reset();
    context_.lock()->launch_returned(launched);
  }

 private:
  Context& context_;
  /// A measured launch is not admitted to its context. This makes another context's kernel replay wait for it instead.
  decltype(ApiPause::call()) call_ = ApiPause::call();
};

class NodeTiming : public Measurement {
 public:
  NodeTiming(const ReplayServices& services, const SelectedLaunch& selected, Result graph)
      : services_(services),
        context_(selected.context),
        graph_(std::move(graph)),
        correlation_id_(selected.info.correlation_id),
        tracing_(activity_timer::start_nodes(context_.handle())) {}

  Kind kind() const override { return Kind::kTimingOnly; }
  void finish(bool launched) override {
    context_.lock()->launch_returned(launched);
    if (!tracing_) return;
    context_.lock()->settle(from_seconds(std::max(services_.rank.settings().lockstep_timeout_s / 2, 2.0)));
    std::map<uint64_t, std::vector<activity_timer::NodeRun>> by_node;
    for (auto& run : activity_timer::stop_nodes(context_.handle(), correlation_id_))
      by_node[run.node].push_back(std::move(run));

    for (const auto& [node, runs] : by_node) {
      Result result = graph_;
      Launch& launch = result.launch;
      launch.kernel = name_kernel(runs.front().symbol);
      if (!services_.selector.passes(launch.kernel)) continue;
      launch.grid = runs.front().grid;
      launch.block = runs.front().block;
      launch.shared_bytes = runs.front().shared_bytes;
      launch.nccl_calls.clear();
      result.sequence = services_.selector.number();
      result.revision = 1;
      result.slot = 0;
      result.status = Status::kTimingOnly;
      result.workload = Workload::kNode;
      result.note = "its graph could only be measured whole";
      result.replay_reason.clear();
      result.passes_total = 0;
      std::vector<double> durations;
      for (const auto& run : runs) {
        durations.push_back(run.duration_ns);
        if (result.pass_records.size() < kMostPassRecords)
          result.pass_records.push_back({result.pass_records.size(), 0, run.duration_ns});
      }
      std::ranges::sort(durations);
      result.metrics = {{std::string(kDurationMetric), "ns", durations[durations.size() / 2]}};
      services_.rank.send(std::move(result));
    }
  }

 private:
  static constexpr size_t kMostPassRecords = 64;

  const ReplayServices& services_;
  Context& context_;
  Result graph_;
  uint32_t correlation_id_;
  bool tracing_;
};

}  // namespace

PassRequest ReplayStrategy::make_request(const SelectedLaunch& selected) const {
  const LaunchInfo& info = selected.info;
  const ReplayCapability& capability = selected.arrival.capability;
  // A kernel that needs one pass is not replayed, but under `kernel` its caches are flushed as if it were.
  const bool as_if_replayed =
      settings().replay == ReplayMode::kKernel && capability.one_pass && capability.obstacle.empty();
  const bool peers_are_launching = selected.release.complete && !selected.needs_proxy();
  return {.work = selected.work,
          .index = selected.index,
          .correlation_id = info.correlation_id,
          .stream = info.call.stream,
          .may_block = selected.is_kernel() && !selected.is_on_trial && info.foreseen_calls == nullptr &&
                       (!selected.communicates() || peers_are_launching),
          .flushes_caches = settings().flush_caches.value_or(as_if_replayed),
          .begins_range = info.workload == Workload::kRange,
          .symbol = stable_hash(selected.launch.kernel.mangled),
          .may_be_sliced = selected.release.shares_gpu,
          .traits = selected.traits,
          .place = selected.work == selected.identity.work ? selected.identity.place : std::nullopt,
          .use_of = services_.policy.use_in_batch(selected)};
}

void ReplayStrategy::name_mode(const SelectedLaunch& /*selected*/, Result& result) const {
  result.replay_mode = name_of(settings().replay);
  if (settings().replay == ReplayMode::kSpread) result.replay_reason = settings().spread_because;
}

std::unique_ptr<Measurement> ReplayStrategy::begin(SelectedLaunch& selected) {
  const PassRequest request = make_request(selected);
  // A rank keeps the counters while its pass is open, so the pass's next launch does not need them from the gate.
  const bool may_join = selected.arrival.ready && selected.standing.in_batch && request.can_join_batch();
  const bool has_counters =
      selected.release.collect || (may_join && selected.context.lock()->collector().fits(selected.work));
  return begin_pass(selected, request, has_counters);
}

std::unique_ptr<Measurement> ReplayStrategy::time_nodes(const SelectedLaunch& selected, Result graph) {
  selected.context.lock()->miss(selected.work, "it served to time the graph's nodes");
  selected.context.lock()->settle(Duration::zero());
  passed_over(selected);
  return std::make_unique<NodeTiming>(services_, selected, std::move(graph));
}

std::unique_ptr<Measurement> ReplayStrategy::begin_pass(const SelectedLaunch& selected, const PassRequest& request,
                                                        bool has_counters) {
  Context& context = selected.context;
  if (!has_counters) {
    context.lock()->miss(selected.work, selected.arrival.ready ? "another rank had the GPU's counters"
                                                               : "the GPU was busy with earlier work");
    return nullptr;
  }
  auto pass = std::make_unique<SinglePass>(context);
  if (!context.lock()->measure(request, selected.kernel())) return nullptr;
  return pass;
}

}  // namespace prof
