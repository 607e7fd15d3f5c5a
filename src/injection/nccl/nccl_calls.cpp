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
  comm_rank.batch_ = batch_;
}

std::vector<NcclCall> NcclCalls::calls_of(const CommRank& comm_rank) {
  std::vector<NcclCall> calls;
  bool is_mixed = false;
  for (const Queued& queued : *comm_rank.batch_) {
    const bool is_own = queued.comm_rank != nullptr ? queued.comm_rank == &comm_rank
                                                    : queued.call.communicator == comm_rank.communicator();
    if (is_own) calls.push_back(queued.call);
    is_mixed = is_mixed || !is_own;
  }
  for (NcclCall& call : calls) call.in_mixed_group = is_mixed;
  return calls;
}

uint64_t NcclCalls::group_number() const {
  const Batch* batch = launching_ != nullptr && launching_->batch_ ? launching_->batch_.get()
                       : depth_ > 0                                ? batch_.get()
                                                                   : nullptr;
  return batch != nullptr && !batch->empty() ? batch->front().number : 0;
}

std::vector<NcclCall> NcclCalls::current() const {
  if (launching_ != nullptr && launching_->batch_) return calls_of(*launching_);
  std::vector<NcclCall> calls;
  if (depth_ == 0 || !batch_) return calls;
  calls.reserve(batch_->size());
  for (const Queued& queued : *batch_) calls.push_back(queued.call);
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
