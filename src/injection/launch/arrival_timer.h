#pragma once

#include <atomic>

#include "injection/link/gate_client.h"

namespace prof {

/// Works out when a rank would have reached a gate without `prof`, for the verdict on late ranks.
///
/// Measuring holds each rank up by a different amount. So the ranks leave a gated launch together, at its exit barrier,
/// and only what the agent does after that has to be taken off the next arrival. Any thread may use it.
class ArrivalTimer {
 public:
  ArrivalTimer(Rank& rank, GateClient& gates) : rank_(rank), gates_(gates) {}

  /// Begins the record, as soon as a launch is known to be selected. Once the context has been drained, the caller adds
  /// Drain::waited_ns to `ready_ns`, which thereby gains the time spent waiting for the program's earlier kernels.
  ArrivalRecord begin() const;
  /// Waits at the gate's start barrier, if it has one, once the rank is set up for the launch.
  void start(ArrivalRecord& record, const Release& gate);
  /// Sends the record after the launch, and waits at the gate's exit barrier, if it has one.
  void finish(ArrivalRecord record, const Release& gate);

 private:
  /// Returns false if some rank did not come.
  bool join_barrier(uint64_t barrier, int64_t release_id);

  Rank& rank_;
  GateClient& gates_;
  std::atomic<int64_t> after_ = 0;  ///< The release whose barrier the ranks last left together.
  std::atomic<uint64_t> records_ = 0;
};

}  // namespace prof
