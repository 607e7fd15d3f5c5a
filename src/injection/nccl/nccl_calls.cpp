#include "injection/nccl/nccl_calls.h"

#include <algorithm>
#include <atomic>
#include <set>

#include "injection/nccl/launch_blocking.h"

namespace prof {

void NcclCalls::push(std::string_view function, const PayloadFields& payload, std::optional<int> ranks) {
  constexpr size_t kMostCalls = 65536;
  if (depth_++ == 0) launch_blocking::enter_nccl();
  if (function == "ncclGroupStart") ++group_depth_;
  if (!payload.communicator || !payload.bytes || (batch_ && batch_->size() >= kMostCalls)) return;
  if (!batch_) batch_ = std::make_shared<Batch>();
  const auto communicator = static_cast<uint64_t>(*payload.communicator);
  batch_->push_back({{std::string(function), communicator, static_cast<uint64_t>(*payload.bytes),
                      payload.peer ? std::optional(static_cast<int>(*payload.peer)) : std::nullopt, ranks}});
  static std::atomic<uint64_t> last_number = 0;
  batch_->back().number = ++last_number;
  in_last_call_ = true;
}

void NcclCalls::pop(std::string_view function, const PayloadFields& payload) {
  if (function == "ncclGroupEnd") group_depth_ = std::max(group_depth_ - 1, 0);
  if (--depth_ != 0) return;
  launch_blocking::leave_nccl(payload.communicator && payload.ranks);
  in_last_call_ = false;
  launch_ended();
  if (group_depth_ == 0) batch_.reset();
}

void NcclCalls::queued_for(CommRank& comm_rank) {
  if (in_last_call_) batch_->back().comm_rank = &comm_rank;
  comm_rank.batch = batch_;
}

const NcclCalls::Batch* NcclCalls::launched_batch() const {
  if (launching_ != nullptr && launching_->batch) return launching_->batch.get();
  return depth_ > 0 ? batch_.get() : nullptr;
}

uint64_t NcclCalls::group_number() const {
  const Batch* batch = launched_batch();
  return batch != nullptr && !batch->empty() ? batch->front().number : 0;
}

std::vector<NcclCall> NcclCalls::current() const {
  const Batch* batch = launched_batch();
  if (batch == nullptr) return {};
  const bool serves_all = launching_ == nullptr || !launching_->batch;  // Only the plugin can tell the calls apart.
  std::vector<NcclCall> calls;
  for (const auto& [call, comm_rank, number] : *batch) {
    if (serves_all || (comm_rank != nullptr ? comm_rank == launching_ : call.communicator == launching_->communicator))
      calls.push_back(call);
  }
  for (NcclCall& call : calls) call.in_mixed_group = calls.size() < batch->size();
  return calls;
}

std::optional<Group> group_of(const std::vector<NcclCall>& calls) {
  // A mixed group's kernels are launched one after another, in an order that may differ from rank to rank.
  if (calls.empty() || calls.front().in_mixed_group) return std::nullopt;
  Group group{.kind = Group::Kind::kPointToPoint, .communicator = calls.front().communicator};
  std::set<int> comm_ranks;
  for (const NcclCall& call : calls) {
    if (call.communicator != group.communicator) return std::nullopt;
    if (call.peer) {
      comm_ranks.insert(*call.peer);
    } else {
      group.kind = Group::Kind::kCommunicator;
    }
  }
  if (group.kind == Group::Kind::kPointToPoint) group.comm_ranks.assign(comm_ranks.begin(), comm_ranks.end());
  return group;
}

}  // namespace prof
