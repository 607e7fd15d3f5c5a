#include "injection/replay/kernel_strategy.h"

#include <utility>

#include "injection/replay/kernel_replay.h"
#include "model/limits.h"

namespace prof {

ReplayFacts KernelStrategy::facts_of(const SelectedLaunch& selected) {
  const GraphPlan* graph = selected.is_kernel() ? nullptr : selected.info.plan;
  if (selected.is_nccl) return {"NCCL's kernels work with a proxy thread and a network, which cannot be rewound"};
  if (graph != nullptr && !(graph->opaque.empty() && graph->stays_on_device))
    return {"the graph has other nodes than kernels, copies and fills"};
  if (!selected.arrival.ready) return {"the GPU was busy with earlier work"};

  ReplayFacts facts = selected.safety.facts(selected.context.handle());
  // A graph's copies may reach imported memory too.
  facts.reaches_shared_memory = facts.reaches_shared_memory || (graph != nullptr && facts.imports);
  facts.in_steady_step = selected.is_in_steady_step();
  const std::lock_guard lock(mutex_);
  facts.earlier_replays = replays_;
  facts.replayed_before = replayed_.contains(selected.work);
  if (facts.replayed_before && facts.obstacle.empty()) facts.obstacle = replayed_.at(selected.work);
  return facts;
}

ReplayCapability KernelStrategy::capability(const SelectedLaunch& selected) {
  ReplayCapability capability = choose_capability(facts_of(selected), settings());
  capability.one_pass = !selected.context.lock()->collector().needs_several_passes();
  return capability;
}

void KernelStrategy::name_mode(const SelectedLaunch& selected, Result& result) const {
  const Release& release = selected.release;
  const std::string& obstacle = release.obstacle.empty() ? selected.arrival.capability.obstacle : release.obstacle;
  const bool is_auto = settings().replay == ReplayMode::kAuto;
  const bool spreads = release.replay == 0 && (is_auto || !obstacle.empty());
  result.replay_mode = name_of(spreads ? ReplayMode::kSpread : ReplayMode::kKernel);
  if (spreads) {
    result.replay_reason = obstacle.empty() ? "one pass needs no replay" : obstacle;
  } else if (is_auto) {
    result.replay_reason =
        release.together ? "its memory could be saved, and all that share it were held" : "its memory could be saved";
  }
}

std::unique_ptr<Measurement> KernelStrategy::begin(SelectedLaunch& selected) {
  if (selected.release.replay == 0) return SpreadStrategy::begin(selected);
  const PassRequest request = make_request(selected);
  const auto note_replay = [this, work = selected.work](std::string obstacle) {
    const std::lock_guard lock(mutex_);
    ++replays_;
    if (replayed_.size() >= limits::kCountedShapes) replayed_.clear();
    replayed_[work] = std::move(obstacle);
  };
  auto replay = std::make_unique<KernelReplay>(services_, selected, request, note_replay);
  if (replay->begin(selected.safety)) return replay;
  const bool has_counters = replay->has_counters();
  replay.reset();  // This ends its ApiPause.
  return begin_pass(selected, request, has_counters);
}

}  // namespace prof
