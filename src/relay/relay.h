#pragma once

#include <memory>
#include <vector>

#include "communicator/communicator.h"
#include "lockstep/job/node_aggregator.h"
#include "protocol/clock_sync.h"

namespace prof {

/// Speaks to the head for all `prof`s of a node, over one connection, and tells them the head's time.
/// It has a process to itself, so that no rank's end cuts the others off.
class Relay {
 public:
  Relay(std::unique_ptr<Hub> profs, std::unique_ptr<Link> head) : profs_(std::move(profs)), head_(std::move(head)) {}

  /// Runs until the head or the last `prof` has gone.
  void run();

 private:
  /// Returns false if no message had come.
  bool pass_on(Poll mode);
  void from_prof(Event event);
  void from_head(const Event& event);
  void hand_out(const Bundle::Part& part);
  void tell(LinkId link, std::string_view bytes, const JobUpdate& update);
  void note_time(const ClockAnswer& answer);
  void tell_time(LinkId link, const ClockQuery& query);
  void ask_time();
  void send(const RelayToHead& message);

  std::unique_ptr<Hub> profs_;
  std::unique_ptr<Link> head_;
  NodeAggregator aggregator_;
  ClockSync clock_;
  int first_queries_ = ClockSync::kFirstQueries;
  std::vector<std::pair<LinkId, ClockQuery>> early_queries_;
  std::set<LinkId> links_;
  Instant next_query_;
  Instant awake_until_;
  Instant heard_at_;                                                ///< The head last spoke then.
  Instant idle_exit_at_ = Clock::now() + std::chrono::seconds(10);  ///< The relay ends then, if it has no links.
  bool over_ = false;
};

}  // namespace prof
