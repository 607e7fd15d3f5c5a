#pragma once

#include <functional>
#include <future>

#include "communicator/network/rendezvous.h"
#include "communicator/network/standby_registry.h"
#include "orchestrator/job/head_link.h"

namespace prof {

/// Makes this `prof` the head: it connects a JobLifecycle to the clock, the disk and the other `prof`s' sockets.
class HeadServer final : public HeadLink {
 public:
  /// The future says whether the results that `receive` has returned so far are on disk.
  using FlushResults = std::function<std::shared_future<bool>()>;

  /// How a job on standby is reached by its clients. A head that only stands in for another has none of it.
  struct Standby {
    std::unique_ptr<StandbyListing> listing;
    std::string command;
    std::string obstacle;  ///< If it is set, the job is refused with it.
  };

  /// `ranks` overrides how many ranks this `prof`'s own program is expected to bring.
  HeadServer(const Settings& settings, Rendezvous rendezvous, std::optional<int> ranks, FlushResults flush_results,
             Standby standby = {});
  /// Sends the acknowledgements that were held back.
  ~HeadServer() override;

  void stand_in_for(const std::optional<JobDoneAck>& ack) { job_.stand_in_for(ack); }
  void send(ProfToHead&& message) override { on_message(JobLifecycle::kOwnLink, std::move(message)); }
  void upload(const Upload& upload) override { job_.on_own_upload(upload, Clock::now()); }
  std::optional<Incoming> receive(Poll pace) override;
  int descriptor() const override { return rendezvous_.hub ? rendezvous_.hub->descriptor() : -1; }
  int clients_descriptor() const override { return standby_.listing ? standby_.listing->hub().descriptor() : -1; }
  Instant next_deadline() const override { return busy_ ? Clock::now() : job_.next_deadline(); }
  std::string loss() const override { return {}; }
  Duration silence() const override { return {}; }
  uint64_t unfetched_bytes() const override { return 0; }

 private:
  void run_timers();
  void take_events(Poll pace);
  void on_event(const Event& event);
  void on_message(LinkId link, ProfToHead&& message);
  void send_pending();
  void serve_clients();

  Rendezvous rendezvous_;
  Standby standby_;
  int own_ranks_;
  FlushResults flush_results_;
  std::shared_future<bool> flushed_;
  JobLifecycle job_;
  bool busy_ = false;  ///< The last round took events, so more work may be waiting.
};

}  // namespace prof
