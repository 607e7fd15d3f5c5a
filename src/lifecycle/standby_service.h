#pragma once

#include <map>
#include <memory>
#include <set>

#include "lifecycle/capture_lifecycle.h"
#include "lifecycle/heartbeat_clock.h"
#include "lifecycle/upload.h"

namespace prof {

/// Serves the clients of a job on standby: one capture at a time, and any number of requests for its status. It is a
/// state machine with no clock, thread or socket. Whatever a client does, or fails to do, it can only end a capture.
class StandbyService {
 public:
  struct Config {
    std::string command;           ///< --status shows this.
    bool program_may_ask = false;  ///< A client will come to write the captures that the program asks for.
  };
  struct Send {
    uint64_t link = 0;
    std::optional<HeadToClient> message;  ///< With no message, the link is to be closed.
  };
  using Orders = std::vector<std::pair<AgentAddress, StandbyOrder>>;

  StandbyService(Head& head, Config config, Instant now) : head_(head), config_(std::move(config)), began_(now) {}

  void on_client(uint64_t link, ClientToHead&& message, Instant now);
  void on_client_gone(uint64_t link, Instant now);

  /// Call these two before the Head gets the same news.
  void on_agent(AgentAddress from, const AgentEvent& event, Instant now);
  void on_process_gone(AgentAddress agent);
  /// Returns a notice that belongs to no capture, and so to the job's own output.
  std::optional<Notice> on_record(AgentAddress from, CaptureRecord record, Instant now);
  /// The peer's `prof` has finished or been lost.
  void on_peer_closed(int peer, Instant now);
  /// Takes the Head's notices and its EndJob, as those concern the capture. Returns false for any other decision.
  bool intercept(JobUpdate& decision, Instant now);
  /// The head is about to leave. Returns true once the clients have all that is theirs, or have had their time.
  bool close(Instant now);

  void tick(Instant now);
  Instant next_deadline() const;
  /// While this is true, the other `prof`s' results wait where they were made.
  bool has_backlog() const;
  Orders take_orders();
  std::vector<Send> take_sends();

 private:
  struct Client {
    UploadQueue replies;
    bool wants_chunk = false;
    Duration heard_at{};
    std::optional<Instant> status_due;
  };
  struct Capture {
    CaptureLifecycle life;
    uint64_t link = 0;
    std::string client;
    Instant began;
  };

  void reply(uint64_t link, const Reply& message);
  void request_capture(uint64_t link, CaptureRequest request, Instant now);
  void on_mark(AgentAddress from, const ProfilerMark& mark, Instant now);
  /// Begins the capture that a cudaProfilerStart is waiting for, if it can, or else says that there will be none.
  void serve_program(Instant now);
  void collect_capture_output();
  void request_status(uint64_t link, const StatusRequest& request, Instant now);
  void send_status(uint64_t link, bool of_ranks, Instant now);
  std::string describe_capture(Instant now) const;

  Head& head_;
  Config config_;
  Instant began_;
  HeartbeatClock heartbeat_;
  std::map<uint64_t, Client> clients_;
  std::optional<Instant> closes_at_;

  std::optional<Capture> capture_;
  std::set<AgentAddress> unfinished_;
  std::optional<uint64_t> writer_;  ///< This client writes the captures that the program asks for.
  std::optional<CaptureRequest> standing_request_;
  std::set<AgentAddress> asking_;  ///< These wait in cudaProfilerStart for the next capture.

  std::set<AgentAddress> unanswered_;
  std::map<AgentAddress, RankPosition> positions_;
  std::map<int, Process> ended_ranks_;

  Orders orders_;
  std::vector<Send> sends_;
};

}  // namespace prof
