#pragma once

#include "communicator/network/standby_registry.h"
#include "lifecycle/heartbeat_clock.h"
#include "lifecycle/upload.h"

namespace prof {

/// Connects a command to the head of a job on standby. protocol/client.h describes the messages.
class HeadClient {
 public:
  /// The call has to have a link.
  explicit HeadClient(StandbyCall call) : link_(std::move(call.link)), host_(std::move(call.host)) {}

  void send(const ClientToHead& message);
  /// Waits for the next reply for up to a heartbeat, or until `other_fd` is readable. Unless the caller `has_room`, it
  /// fetches no further replies.
  std::optional<Reply> receive(int other_fd = -1, bool has_room = true);
  /// Says why the head can no longer be reached. It is empty while it can.
  const std::string& loss() const { return loss_; }
  /// Names the node on which the head runs.
  const std::string& host() const { return host_; }

 private:
  /// Returns true if replies have come.
  bool read_link();

  std::unique_ptr<Link> link_;
  std::string host_;
  UploadReceiver replies_;
  bool has_asked_ = false;
  HeartbeatClock heartbeat_;
  Duration heard_at_{};
  std::string loss_;
};

/// Connects to the job, or throws std::runtime_error.
HeadClient connect_to_job(const std::string& name);

}  // namespace prof
