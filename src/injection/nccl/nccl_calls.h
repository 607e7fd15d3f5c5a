#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "injection/nvtx/nvtx_registry.h"
#include "model/launch.h"
#include "protocol/gate.h"

namespace prof {

/// Follows one thread through NCCL, to know which calls the next kernel serves.
///
/// NVTX ranges describe the calls. Inside a group a call only queues work, and the launch falls in the outermost
/// ncclGroupEnd, which has no payload. From NCCL 2.28 the profiler plugin also names the CommRank of each call and
/// launch. That tells a group's communicators and GPUs apart, and links a non-blocking call to its launching thread.
class NcclCalls {
  struct Queued;
  /// Holds a lone call, or the calls of a group. It no longer changes once its launches begin.
  using Batch = std::vector<Queued>;

 public:
  /// One GPU's membership of a communicator. NCCL takes no further call for it until the last has been launched.
  struct CommRank {
    uint64_t communicator = 0;
    std::shared_ptr<const Batch> batch;  ///< The batch that holds its latest call.
  };

  /// These follow the NVTX range of an NCCL function. `ranks` is the size of the call's communicator, if it is known.
  void push(std::string_view function, const PayloadFields& payload, std::optional<int> ranks = std::nullopt);
  void pop(std::string_view function, const PayloadFields& payload);

  /// The plugin reports that the call which the thread is in belongs to this CommRank.
  void queued_for(CommRank& comm_rank);
  /// The plugin reports a launch for this CommRank, which has to outlive the launch.
  void launch_begins(const CommRank& comm_rank) { launching_ = &comm_rank; }
  void launch_ended() { launching_ = nullptr; }

  /// Returns true if the function, which the thread is in, is the ncclGroupEnd that launches a group's kernels.
  bool ends_group(std::string_view function) const { return function == "ncclGroupEnd" && group_depth_ == 1; }
  bool is_inside() const { return depth_ > 0; }
  /// Returns a number that the launches of one group, or of one lone call, share. It is 0 outside NCCL.
  uint64_t group_number() const;
  /// Returns the calls that a kernel which is launched now would serve.
  std::vector<NcclCall> current() const;

 private:
  struct Queued {
    NcclCall call;
    const CommRank* comm_rank = nullptr;  ///< It is only compared, as it may have been destroyed.
    uint64_t number = 0;                  ///< Counts the process's calls from 1.
  };

  /// Returns the batch that a launch would now belong to, or null.
  const Batch* launched_batch() const;

  int depth_ = 0;
  int group_depth_ = 0;
  std::shared_ptr<Batch> batch_;
  bool in_last_call_ = false;  ///< The thread is still inside the batch's last call.
  const CommRank* launching_ = nullptr;
};

/// Returns the ranks that a kernel for these calls communicates with, or nothing if the calls do not tell.
std::optional<Group> group_of(const std::vector<NcclCall>& calls);

}  // namespace prof
