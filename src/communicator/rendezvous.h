#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "communicator/communicator.h"
#include "communicator/descriptor.h"
#include "model/launcher.h"

// How the `prof`s of a job find each other over TCP. It uses no MPI or PMIx: a wrapper that does breaks the
// program's own MPI_Init.
namespace prof {

/// The --communicator-tcp-* options.
struct TcpOverrides {
  std::optional<std::string> host;
  std::optional<int> port;
  std::optional<int> peers;
};

/// Where to meet. Every `prof` of a job works out the same host, ports and job by itself.
struct MeetingPlan {
  std::string host;
  std::vector<int> ports;  ///< The head takes the first that is free.
  std::string job;         ///< Goes into the keys.
  int peers = 2;
  bool may_serve = true;
  bool prefers_to_serve = true;
  /// The host came from the launcher, and rank 0 need not run there. Then it leaves a note of where it is.
  bool host_is_guess = false;
};

MeetingPlan plan_meeting(const std::optional<Placement>& placement, const TcpOverrides& overrides);

/// Holds a hub at the head, a link at the others, and neither if the head was not found.
struct Meeting {
  Descriptor election;  ///< Held by the head. First, so that it is released after the port.
  std::unique_ptr<Hub> hub;
  std::unique_ptr<Link> link;
  std::string failure;
  std::shared_ptr<void> note;  ///< Removes the head's note.
};

/// Throws CommunicatorError if there is no secret, or the head cannot listen.
Meeting meet(const MeetingPlan& plan, const Environment& environment, Instant deadline,
             const std::function<bool()>& interrupted);

}  // namespace prof
