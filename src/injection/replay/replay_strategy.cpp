#include "injection/replay/replay_strategy.h"

#include "base/text.h"
#include "injection/replay/application_strategy.h"
#include "injection/replay/kernel_strategy.h"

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
          .may_block = selected.is_kernel() && info.foreseen_calls == nullptr &&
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

std::unique_ptr<ReplayStrategy> make_replay_strategy(ReplayServices services) {
  // The two range modes differ from their kernel counterparts only in what counts as a launch: see ActiveRanges.
  switch (services.rank.settings().replay) {
    case ReplayMode::kAuto:
    case ReplayMode::kKernel:
      return std::make_unique<KernelStrategy>(std::move(services));
    case ReplayMode::kApplication:
    case ReplayMode::kAppRange:
      return std::make_unique<ApplicationStrategy>(std::move(services));
    case ReplayMode::kSpread:
    case ReplayMode::kRange:
      break;
  }
  return std::make_unique<SpreadStrategy>(std::move(services));
}

}  // namespace prof
