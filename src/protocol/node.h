#pragma once

#include "protocol/gate.h"

// The messages that speak for several ranks of a node at once, so that the head's work grows with the nodes of a job
// rather than with its ranks.
namespace prof {

/// Several agents of a node have sent arrivals that are alike.
struct NodeArrival {
  struct Caller {
    int peer = 0;
    uint64_t process = 0;
    std::string device;
    uint32_t context = 0;

    bool operator==(const Caller&) const = default;
  };

  Arrival arrival;                ///< This is one of them, with no device and with the longest lead of all.
  std::vector<uint64_t> tickets;  ///< Each caller has one, which is 0 for a LaunchCount.
  std::vector<Caller> callers;    ///< They are left out if they are those of the node's last NodeArrival.
};

/// Several agents of a node get the same release, but for their tickets and their turns with the counters.
struct NodeRelease {
  struct Recipient {
    int peer = 0;
    uint64_t process = 0;
    uint64_t ticket = 0;
    bool collect = false;
  };

  Release release;
  std::vector<Recipient> recipients;
};

/// The node's relay has heard from these peers.
struct NodeHeartbeat {
  std::vector<int> peers;
};

/// Carries all that a node's relay has for the head, or that the head has for the `prof`s behind that relay.
struct Bundle {
  /// A part has this link if its message is from or for several `prof`s.
  static constexpr uint64_t kWholeNode = UINT64_MAX;

  struct Part {
    uint64_t link = 0;  ///< The relay numbers its `prof`s from 1.
    std::string bytes;  ///< This is an encoded ProfToHead or HeadToProf. It is empty if the link has closed.
  };

  std::vector<Part> parts;
};

}  // namespace prof
