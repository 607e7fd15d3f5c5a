#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/job/rank_table.h"
#include "protocol/message.h"

namespace prof {

/// Makes one NodeArrival of the arrivals that are alike. Each agent's arrivals keep their order.
class ArrivalMerger {
 public:
  /// `part` is the message as it came, which goes on if no other is like it.
  void add(AgentAddress from, const Arrival& arrival, Bundle::Part part);
  /// Appends all that was added.
  void drain(Bundle& bundle);
  /// An agent has come. Under application replay it finds a new head, which knows no callers.
  void forget();

 private:
  struct Batch {
    Arrival common;
    std::map<AgentAddress, std::pair<uint64_t, NodeArrival::Caller>> callers;  ///< With their tickets.
    Bundle::Part first;
  };

  std::vector<Batch> batches_;
  std::map<AgentAddress, size_t> next_batch_;  ///< The first that may take the agent's next arrival.
  std::map<AgentAddress, NodeArrival::Caller> latest_;
  std::vector<NodeArrival::Caller> told_;
};

}  // namespace prof
