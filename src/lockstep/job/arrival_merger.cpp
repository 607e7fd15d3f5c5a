#include "lockstep/job/arrival_merger.h"

#include <algorithm>
#include <utility>

#include "protocol/codec.h"

namespace prof {
namespace {

/// An arrival looks this far for its like, as ranks that run the same program seldom differ by more arrivals.
constexpr size_t kBatchesTried = 8;

}  // namespace

void ArrivalMerger::add(AgentAddress from, const Arrival& arrival, Bundle::Part part) {
  // An arrival that names no device keeps the agent's last one, so that the callers need not be sent again.
  NodeArrival::Caller& caller = latest_.try_emplace(from, NodeArrival::Caller{from.peer, from.process}).first->second;
  if (const auto place = place_of(arrival)) caller = {from.peer, from.process, place->device, place->context};

  size_t& index = next_batch_[from];
  const size_t end = std::min(batches_.size(), index + kBatchesTried);
  while (index < end && !is_alike(batches_[index].common, arrival)) ++index;
  if (index == end) {
    index = batches_.size();
    batches_.push_back({.common = arrival, .first = std::move(part)});
  }
  Batch& batch = batches_[index++];
  match(batch.common, [&]<class Kind>(Kind& common) {
    if constexpr (requires { common.device; }) common.device.clear();
    if constexpr (requires { common.lead_ns; })
      common.lead_ns = std::max(common.lead_ns, std::get<Kind>(arrival).lead_ns);
  });
  batch.callers[from] = {ticket_of(arrival), caller};
}

void ArrivalMerger::drain(Bundle& bundle) {
  for (Batch& batch : batches_) {
    if (batch.callers.size() == 1) {
      bundle.parts.push_back(std::move(batch.first));
      continue;
    }
    NodeArrival merged{std::move(batch.common)};
    for (auto& [address, each] : batch.callers) {
      merged.tickets.push_back(each.first);
      merged.callers.push_back(std::move(each.second));
    }
    if (merged.callers == told_) {
      merged.callers.clear();
    } else {
      told_ = merged.callers;
    }
    bundle.parts.push_back({Bundle::kWholeNode, encode<ProfToHead>(std::move(merged))});
  }
  batches_.clear();
  next_batch_.clear();
}

void ArrivalMerger::forget() {
  latest_.clear();
  told_.clear();
}

}  // namespace prof
