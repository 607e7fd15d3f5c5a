#pragma once

#include <atomic>
#include <string_view>
#include <vector>

#include "injection/nvtx_payload.h"
#include "model/launch.h"
#include "model/message.h"

namespace prof {

/// Follows one thread through NCCL's NVTX ranges, to know which calls the next kernel serves.
/// Inside a group a call only queues work, and the launch falls in the outermost ncclGroupEnd, which has no payload.
class NcclCalls {
 public:
  /// Called when a communicator has been made, if set.
  static inline std::atomic<void (*)(const CommunicatorJoined&)> on_communicator = nullptr;

  void push(std::string_view function, const PayloadFields& payload);
  void pop(std::string_view function, const PayloadFields& payload);

  /// Empty outside NCCL.
  std::vector<NcclCall> current() const { return depth_ > 0 ? calls_ : std::vector<NcclCall>(); }

 private:
  int depth_ = 0;
  int group_depth_ = 0;
  std::vector<NcclCall> calls_;
};

/// Whom a kernel that serves these calls has to meet. Nothing if they do not tell.
std::optional<Group> group_of(const std::vector<NcclCall>& calls);

}  // namespace prof
