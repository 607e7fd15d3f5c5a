#pragma once

#include <deque>
#include <memory>

#include "communicator/communicator.h"
#include "lockstep/job/node_aggregator.h"
#include "orchestrator/job/head_link.h"

namespace prof {

/// Connects to a head that is another `prof`. If there is no relay on the way, it merges its own ranks' arrivals.
class HeadConnection final : public HeadLink {
 public:
  HeadConnection(std::unique_ptr<Link> link, double timeout_s, bool relayed = false)
      : link_(std::move(link)), timeout_s_(timeout_s), relayed_(relayed) {}

  void send(ProfToHead&& message) override;
  void upload(const Upload& upload) override;
  std::optional<Incoming> receive(Poll pace) override;
  int descriptor() const override { return link_->descriptor(); }
  int clients_descriptor() const override { return -1; }
  Instant next_deadline() const override {
    return std::min(heartbeat_.next(), aggregator_.due().value_or(Instant::max()));
  }
  std::string loss() const override { return loss_; }
  Duration silence() const override { return heartbeat_.elapsed() - heard_at_; }
  uint64_t unfetched_bytes() const override { return uploads_.size_bytes(); }

 private:
  void take_aggregated(Instant now);
  void flush();
  void hear(HeadToProf& message);
  void hear(JobUpdate& update);
  void offer_uploads();
  void ask_time() { send(ClockQuery{to_nanoseconds(Clock::now())}); }

  std::unique_ptr<Link> link_;
  double timeout_s_;
  bool relayed_;
  HeartbeatClock heartbeat_;
  Duration heard_at_{};
  bool answered_ = false;
  int first_queries_ = ClockSync::kFirstQueries;
  UploadQueue uploads_;
  NodeAggregator aggregator_;
  std::deque<std::string> backlog_;
  std::deque<Incoming> inbox_;
  std::string loss_;
};

}  // namespace prof
