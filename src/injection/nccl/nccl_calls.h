#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "injection/nvtx/nvtx_payload.h"
#include "model/launch.h"
#include "protocol/message.h"

namespace prof {

/// Follows one thread through NCCL, to know which calls the next kernel serves.
///
/// NVTX ranges describe the calls. Inside a group a call only queues work, and the launch falls in the outermost
/// ncclGroupEnd, which has no payload. From 2.28 the profiler plugin also hears for which seat each call and launch is.
/// That tells a group's communicators and GPUs apart, and leads to the thread on which a non-blocking call launches.
class NcclCalls {
  struct Queued;
  /// A lone call, or those of a group. It changes no more once its launches begin.
  using Batch = std::vector<Queued>;

 public:
  /// One GPU's place in a communicator. NCCL takes no call for it until the last one has been launched.
  class CommRank {
   public:
    explicit CommRank(uint64_t communicator) : communicator_(communicator) {}
    uint64_t communicator() const { return communicator_; }

   private:
    friend NcclCalls;
    uint64_t communicator_;
    std::shared_ptr<const Batch> batch_;
  };

  /// These follow the NVTX range of an NCCL function. `ranks` is the size of the call's communicator, if it is known.
  void push(std::string_view function, const PayloadFields& payload, std::optional<int> ranks = std::nullopt);
  void pop(std::string_view function, const PayloadFields& payload);

  /// Within the range of a call that is for this seat.
  void queued_for(CommRank& comm_rank);
  /// The seat has to outlive the launch.
  void launch_begins(const CommRank& comm_rank) { launching_ = &comm_rank; }
  void launch_ended() { launching_ = nullptr; }

  /// Returns true if the function, which the thread is in, is the ncclGroupEnd that launches a group's kernels.
  bool ends_group(std::string_view function) const { return function == "ncclGroupEnd" && group_depth_ == 1; }
  bool is_inside() const { return depth_ > 0; }
  /// Equal for the launches of one group, or of one lone call. 0 outside NCCL.
  uint64_t group_number() const;
  /// Empty outside NCCL.
  std::vector<NcclCall> current() const;

 private:
  struct Queued {
    NcclCall call;
    const CommRank* comm_rank = nullptr;  ///< Only compared: it may be gone.
    uint64_t number = 0;                  ///< Counts the process's calls from 1.
  };

  static std::vector<NcclCall> calls_of(const CommRank& comm_rank);

  int depth_ = 0;
  int group_depth_ = 0;
  std::shared_ptr<Batch> batch_;
  bool in_last_call_ = false;  ///< The batch's.
  const CommRank* launching_ = nullptr;
};

/// Whom a kernel that serves these calls has to meet. Nothing if they do not tell.
std::optional<Group> group_of(const std::vector<NcclCall>& calls);

}  // namespace prof
