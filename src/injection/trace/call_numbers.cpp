#include "injection/trace/call_numbers.h"

#include <algorithm>
#include <utility>

#include "injection/support/per_thread.h"
#include "model/traffic.h"

namespace prof {
namespace {

/// Returns nothing for a call of 0 bytes, for which NCCL may launch a kernel on one rank and none on another.
std::optional<CallSeries> series_of(const NcclCall& call) {
  if (call.bytes == 0) return std::nullopt;
  using enum CallCount::Kind;
  const auto kind = !is_send_or_receive(call) ? kCollective : call.operation == "ncclSend" ? kSend : kReceive;
  return CallSeries{call.communicator, call.comm_rank, kind, call.peer};
}

/// Holds the numbers that the calls of a thread's latest NCCL group have got.
struct GroupNumbers {
  uint64_t group = 0;
  std::map<uint64_t, std::optional<uint64_t>> numbers;
};

}  // namespace

std::shared_ptr<const GraphCalls> GraphCalls::of(std::vector<NcclCall> calls) {
  std::ranges::sort(calls, {}, &NcclCall::number);
  GraphCalls graph;
  std::map<CallSeries, size_t> indexes;
  for (const NcclCall& call : calls) {
    const auto series = series_of(call);
    if (!series || graph.places.contains(call.number.value_or(0))) continue;
    const auto [index, is_new] = indexes.try_emplace(*series, graph.counts.size());
    if (is_new) graph.counts.push_back({*series});
    Count& count = graph.counts[index->second];
    count.last = call;
    graph.places[call.number.value_or(0)] = {index->second, count.calls++};
  }
  return graph.counts.empty() ? nullptr : std::make_shared<const GraphCalls>(std::move(graph));
}

void GraphNumbers::number(std::span<NcclCall> node_calls) const {
  for (NcclCall& call : node_calls) {
    const uint64_t captured = std::exchange(call.number, std::nullopt).value_or(0);
    if (!calls || !calls->places.contains(captured)) continue;
    const GraphCalls::Place& place = calls->places.at(captured);
    call.number = firsts[place.series] + place.index;
  }
}

uint64_t CallNumbers::take(const CallSeries& series, uint32_t context, uint64_t count, const NcclCall& last) {
  const std::lock_guard lock(mutex_);
  CallCount& known = counts_[{series, std::get<1>(series) ? 0 : context}];
  known.ranks = last.ranks ? last.ranks : known.ranks;
  known.operation = last.operation;
  known.bytes = last.bytes;
  known.order = ++takes_;
  return (known.calls += count) - count;
}

void CallNumbers::join(const CommunicatorJoined& joined) {
  const std::lock_guard lock(mutex_);
  counts_[{{joined.communicator, joined.comm_rank, CallCount::Kind::kCollective, std::nullopt}, 0}].ranks = joined.size;
}

void CallNumbers::leave(uint64_t communicator, int comm_rank) {
  const std::lock_guard lock(mutex_);
  std::erase_if(counts_, [&](const auto& each) {
    const CallSeries& series = each.first.first;
    return std::get<0>(series) == communicator && std::get<1>(series).value_or(comm_rank) == comm_rank;
  });
}

std::vector<CallCount> CallNumbers::counts() const {
  const std::lock_guard lock(mutex_);
  std::vector<CallCount> all;
  for (auto [key, count] : counts_) {
    std::optional<int> peer;
    std::tie(count.communicator, count.comm_rank, count.kind, peer) = key.first;
    count.peer = peer.value_or(0);
    if (peer || count.kind == CallCount::Kind::kCollective) all.push_back(std::move(count));
  }
  return all;
}

bool CallNumbers::has_reached(std::span<const CallCount> targets) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::all_of(targets, [&](const CallCount& target) {
    CallSeries series{target.communicator, target.comm_rank, target.kind, std::nullopt};
    if (target.kind != CallCount::Kind::kCollective) std::get<3>(series) = target.peer;
    const auto own = counts_.lower_bound({series, 0});
    return own != counts_.end() && own->first.first == series && own->second.calls >= target.calls;
  });
}

void CallNumbers::number(std::span<NcclCall> calls, uint32_t context, uint64_t group) {
  GroupNumbers& latest = per_thread<GroupNumbers>();
  if (std::exchange(latest.group, group) != group) latest.numbers.clear();
  for (NcclCall& call : calls) {
    const auto [known, is_new] = latest.numbers.try_emplace(call.number.value_or(0));
    if (const auto series = series_of(call); series && is_new) known->second = take(*series, context, 1, call);
    call.number = known->second;
  }
}

GraphNumbers CallNumbers::number(std::shared_ptr<const GraphCalls> calls, uint32_t context) {
  GraphNumbers numbers{std::move(calls)};
  for (const auto& [series, count, last] : numbers.calls->counts)
    numbers.firsts.push_back(take(series, context, count, last));
  return numbers;
}

}  // namespace prof
