#pragma once

#include <optional>
#include <span>
#include <string>

#include "model/launch.h"

namespace prof {

/// What the NCCL calls of one kernel move, reckoned as nccl-tests does.
struct Traffic {
  std::string operation;  ///< As "allreduce"; several are joined with "+".
  size_t calls = 0;
  std::optional<uint64_t> communicator;  ///< If they have one in common.
  std::optional<int> ranks;
  std::optional<uint64_t> bytes;    ///< The size of the whole buffer, which may need the number of ranks.
  std::optional<double> bus_bytes;  ///< What has to cross a rank's link.
  std::string algorithm;            ///< Joined as the operations are, as is the next. Empty if NCCL has not said.
  std::string protocol;

  /// As "allreduce of 4096 bytes on 8 ranks".
  std::string describe_work() const;
  /// As "algorithm RING, protocol LL", or empty.
  std::string describe_choice() const;
  /// Both.
  std::string describe() const;
};

/// Gives a call of that kernel the algorithm and protocol of the choices for its communicator, operation and size.
/// NCCL does not say which of equal calls a choice was for, so ones that differ read as "RING or TREE".
void apply_choices(std::span<const NcclChoice> choices, std::string_view kernel, NcclCall& call);

std::optional<Traffic> traffic_of(std::span<const NcclCall> calls);

/// "allreduce" for "ncclAllReduce", "all_reduce" and the like. Sends and receives are "sendrecv".
std::string operation_name(std::string_view text);
std::vector<std::string> operation_names();

}  // namespace prof
