#pragma once

#include <atomic>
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
  class Seat {
   public:
    explicit Seat(uint64_t communicator) : communicator_(communicator) {}
    uint64_t communicator() const { return communicator_; }

   private:
    friend NcclCalls;
    uint64_t communicator_;
    std::shared_ptr<const Batch> batch_;
  };

  /// Called by `announce`, if set.
  static inline std::atomic<void (*)(const CommunicatorJoined&)> on_communicator = nullptr;
  /// Called, if set, as the thread's outermost ncclGroupEnd begins, and with false as it ends.
  static inline std::atomic<void (*)(bool begins)> on_group_end = nullptr;
  /// A communicator has been made. It may be announced twice.
  static void announce(const CommunicatorJoined& joined);

  void push(std::string_view function, const PayloadFields& payload);
  void pop(std::string_view function, const PayloadFields& payload);

  /// Within the range of a call that is for this seat.
  void queued_for(Seat& comm_rank);
  /// The seat has to outlive the launch.
  void launch_begins(const Seat& comm_rank) { launching_ = &comm_rank; }
  void launch_ended() { launching_ = nullptr; }

  bool is_inside() const { return depth_ > 0; }
  /// Equal for the launches of one group, or of one lone call. 0 outside NCCL.
  uint64_t group_number() const;
  /// Empty outside NCCL.
  std::vector<NcclCall> current() const;

 private:
  struct Queued {
    NcclCall call;
    const Seat* comm_rank = nullptr;  ///< Only compared: it may be gone.
    uint64_t number = 0;              ///< Counts the process's calls from 1.
  };

  static std::vector<NcclCall> calls_of(const Seat& comm_rank);

  int depth_ = 0;
  int group_depth_ = 0;
  std::shared_ptr<Batch> batch_;
  bool in_last_call_ = false;  ///< The batch's.
  const Seat* launching_ = nullptr;
};

/// Whom a kernel that serves these calls has to meet. Nothing if they do not tell.
std::optional<Group> group_of(const std::vector<NcclCall>& calls);

}  // namespace prof
