#pragma once

#include <map>
#include <string>
#include <vector>

#include "lockstep/job/rank_table.h"
#include "protocol/node.h"

namespace prof {

/// Makes one NodeArrival of the arrivals that are alike. Each agent's arrivals keep their order.
class ArrivalMerger {
 public:
  /// `part` is the encoded arrival, which is passed on unchanged if no other is like it.
  void add(AgentAddress from, const Arrival& arrival, Bundle::Part part);
  /// Moves all that was added to the end of the bundle.
  void drain(Bundle& bundle);
  /// Call this when an agent joins. Under application replay it finds a new head, which knows no callers.
  void forget();

 private:
  struct Batch {
    Arrival common;
    std::map<AgentAddress, std::pair<uint64_t, NodeArrival::Caller>> callers;  ///< Each comes with its ticket.
    Bundle::Part first;
  };

  std::vector<Batch> batches_;
  std::map<AgentAddress, size_t> next_batch_;  ///< An agent's next arrival may join no earlier batch.
  std::map<AgentAddress, NodeArrival::Caller> latest_;
  std::vector<NodeArrival::Caller> told_;  ///< The head was last told of these callers.
};

}  // namespace prof
