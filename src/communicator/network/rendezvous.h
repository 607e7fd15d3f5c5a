#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "communicator/communicator.h"
#include "communicator/descriptor.h"
#include "communicator/network/tcp.h"
#include "launcher/launcher.h"

// How the `prof`s of a job find each other over TCP. It uses no MPI or PMIx: a wrapper that does breaks the
// program's own MPI_Init.
namespace prof {

/// The --communicator-tcp-* options.
struct TcpOverrides {
  std::optional<std::string> host;
  std::optional<int> port;
  std::optional<int> peers;
  std::optional<int> programs_port;  ///< MASTER_PORT, which is not ours to take.
};

/// Where to meet. Every `prof` of a job works out the same host, ports and job by itself.
struct RendezvousPlan {
  std::string host;
  std::vector<int> ports;  ///< The head takes the first that is free.
  std::string job;         ///< Goes into the keys.
  int peers = 2;
  bool may_serve = true;
  bool prefers_to_serve = true;
  /// The host came from the launcher, and rank 0 need not run there. Then it leaves a note of where it is.
  bool host_is_guess = false;
  int peers_on_node = 1;
};

RendezvousPlan plan_meeting(const std::optional<Placement>& placement, const TcpOverrides& overrides);

/// Holds a hub at the head, a link at the others, and neither if the head was not found.
struct Rendezvous {
  Descriptor election;  ///< Held by the head. First, so that it is released after the port.
  std::unique_ptr<Hub> hub;
  std::unique_ptr<Link> link;
  int connections = 0;   ///< That the hub is likely to get.
  bool relayed = false;  ///< The link leads to this node's relay.
  std::string failure;
  std::shared_ptr<void> note;  ///< Removes the head's note.
};

/// Starts the process that speaks to the head for all `prof`s which connect to the listener. False if it cannot.
using StartRelay = std::function<bool(const Descriptor& listener, const TcpAddress& head, const JobKeys& keys)>;

/// Throws CommunicatorError if there is no secret, or the head cannot listen.
Rendezvous meet(const RendezvousPlan& plan, const Environment& environment, Instant deadline,
                const std::function<bool()>& interrupted, const StartRelay& start_relay = {});

}  // namespace prof
