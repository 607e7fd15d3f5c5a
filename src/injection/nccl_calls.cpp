#include "injection/nccl_calls.h"

#include <algorithm>
#include <set>

#include "injection/launch_blocking.h"
#include "injection/nvtx_registry.h"

namespace prof {
namespace {

constexpr size_t kMostCalls = 65536;

}  // namespace

void NcclCalls::push(std::string_view function, const PayloadFields& payload) {
  if (depth_++ == 0) launch_blocking::enter_nccl();
  if (function == "ncclGroupStart") ++group_depth_;
  if (!payload.communicator || !payload.bytes || calls_.size() >= kMostCalls) return;
  calls_.push_back({std::string(function), static_cast<uint64_t>(*payload.communicator),
                    static_cast<uint64_t>(*payload.bytes),
                    payload.peer ? std::optional(static_cast<int>(*payload.peer)) : std::nullopt,
                    NvtxRegistry::instance().size_of(static_cast<uint64_t>(*payload.communicator))});
}

void NcclCalls::pop(std::string_view function, const PayloadFields& payload) {
  if (function == "ncclGroupEnd") group_depth_ = std::max(group_depth_ - 1, 0);
  const bool made = payload.communicator && payload.ranks;
  if (--depth_ == 0) {
    launch_blocking::leave_nccl(made);
    if (group_depth_ == 0) calls_.clear();
  }
  // A communicator made inside a group, or without blocking, has no id yet.
  const auto announce = on_communicator.load();
  if (!made || *payload.communicator == 0) return;
  NvtxRegistry::instance().set_size(static_cast<uint64_t>(*payload.communicator), static_cast<int>(*payload.ranks));
  if (announce == nullptr) return;
  announce({static_cast<uint64_t>(*payload.communicator), static_cast<int>(*payload.ranks),
            static_cast<int>(payload.rank.value_or(0))});
}

std::optional<Group> group_of(const std::vector<NcclCall>& calls) {
  if (calls.empty()) return std::nullopt;
  Group group{.kind = Group::Kind::kPointToPoint, .communicator = calls.front().communicator};
  std::set<int> seats;
  for (const NcclCall& call : calls) {
    if (call.communicator != group.communicator) return std::nullopt;
    if (call.peer) {
      seats.insert(*call.peer);
    } else {
      group.kind = Group::Kind::kCommunicator;
    }
  }
  if (group.kind == Group::Kind::kPointToPoint) group.seats.assign(seats.begin(), seats.end());
  return group;
}

}  // namespace prof
