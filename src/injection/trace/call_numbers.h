#pragma once

#include <map>
#include <memory>
#include <span>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "injection/support/mutex.h"
#include "model/launch.h"
#include "protocol/standby.h"

// This file gives NCCL calls their NcclCall::number. NCCL requires all ranks of a communicator to make its collectives
// in one order, and pairs sends with receives in order. Calls come as NcclCalls::traced gives them.
namespace prof {

/// Calls are counted together if they agree in the communicator, the caller's rank in it, the kind and the peer.
using CallSeries = std::tuple<uint64_t, std::optional<int>, CallCount::Kind, std::optional<int>>;

/// The NCCL calls that each launch of a graph makes, in the order of their capture.
struct GraphCalls {
  struct Place {
    size_t series = 0;   ///< This is an index into `counts`.
    uint64_t index = 0;  ///< The graph has this many earlier calls of that series.
  };

  /// Returns null if no call has to be counted. A call may be listed once for each of its nodes.
  static std::shared_ptr<const GraphCalls> of(std::vector<NcclCall> calls);

  struct Count {
    CallSeries series;
    uint64_t calls = 0;
    NcclCall last;
  };

  std::vector<Count> counts;
  std::unordered_map<uint64_t, Place> places;  ///< The key is the number that the call had at its capture.
};

/// The numbers that one launch of a graph has used up.
struct GraphNumbers {
  /// Numbers the calls of one of its nodes.
  void number(std::span<NcclCall> node_calls) const;

  std::shared_ptr<const GraphCalls> calls;
  std::vector<uint64_t> firsts;  ///< One for each of `calls->counts`.
};

/// Counts a process's NCCL calls as their kernels and graphs are launched. Any thread may use it.
class CallNumbers {
 public:
  /// Numbers the calls of a kernel. Where several kernels of one NCCL group serve a call, it has one number in all.
  void number(std::span<NcclCall> calls, uint32_t context, uint64_t group);
  GraphNumbers number(std::shared_ptr<const GraphCalls> calls, uint32_t context);

  /// Between these two, `counts` lists the communicator even if it has had no call.
  void join(const CommunicatorJoined& joined);
  void leave(uint64_t communicator, int comm_rank);
  /// Leaves out what the process has sent to itself.
  std::vector<CallCount> counts() const;
  /// Returns true if the process has made at least that many calls.
  bool has_reached(std::span<const CallCount> targets) const;

 private:
  /// Uses up that many numbers, and returns the first.
  uint64_t take(const CallSeries& series, uint32_t context, uint64_t count, const NcclCall& last);

  mutable Mutex mutex_{LockLevel::kLeaf};
  uint64_t takes_ = 0;
  /// The context tells a process's ranks apart where NCCL has not said which is which.
  std::map<std::pair<CallSeries, uint32_t>, CallCount> counts_;
};

}  // namespace prof
