#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "metrics/advice.h"
#include "model/traffic.h"

namespace prof {

/// One rank's part in a kernel that communicates, with its time split into waiting and transfer.
struct CollectiveTiming {
  std::optional<Traffic> traffic;  ///< It is unset if NCCL has not labelled the kernel.
  /// This is the duration without the waiting for late ranks. Every page's bandwidths are reckoned over it.
  std::optional<double> transfer_ns;
  /// Not all ranks were timed in the same launch, so `transfer_ns` may hold waiting, and the bandwidths be too low.
  bool may_hold_waiting = false;
  bool is_from_trace = false;
  std::optional<double> waiting_ns;
  bool shares_gpu = false;  ///< Ranks took turns on a GPU, so the times include the others' turns.

  /// Both are in bytes a second, as nccl-tests defines them.
  std::optional<double> algorithm_bandwidth() const;
  std::optional<double> bus_bandwidth() const;
  /// Returns text such as "allreduce of 4096 bytes on 8 ranks, communicator 00ab: algorithm bandwidth ...", or "".
  std::string describe() const;
};

/// Sets the waiting against the transfer.
Advice judge_waiting(const CollectiveTiming& timing);

/// Says whether latency or bandwidth limits a message of this size. It returns nothing if the size is not known.
std::optional<Advice> judge_message_size(const CollectiveTiming& timing);

/// Says how many SMs an NCCL kernel with that many blocks takes from compute.
Advice judge_channels(uint64_t blocks, std::optional<double> sms);

}  // namespace prof
