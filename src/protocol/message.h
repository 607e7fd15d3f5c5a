#pragma once

#include "protocol/agent.h"
#include "protocol/client.h"
#include "protocol/job.h"
#include "protocol/node.h"
#include "protocol/variants.h"

// Each direction of each link has a variant of the messages that it may carry:
//
//           AgentToProf          ProfToHead, Upload
//   agent -------------> prof ---------------------------------------------> head
//         <-------------      <---------------------------------------------
//           ProfToAgent     \    HeadToProf                                /
//                            \                        RelayToHead         /
//                             `-----> prof-relay <-----------------------'
//                                                     HeadToRelay
//
// Where several `prof`s of a node have to reach the head, a relay packs their messages into Bundles. The head is one
// of the job's `prof`s. On standby it also has clients, whose messages are in client.h.
//
// - A message is an aggregate, and the codec finds its fields by itself.
// - To add a message, declare it in one of this folder's headers, and add it to a variant. Each receiver routes
//   with `match` and has no catch-all, so the compiler names those that lack a handler.
// - Raise kProtocolVersion with any change to a message or to a type that one holds. A unit test checks that.
namespace prof {

/// Every encoded message begins with this byte.
inline constexpr uint8_t kProtocolVersion = 11;

using ProfToHead = std::variant<PeerHello, FromAgent, ProcessGone, Notice, UploadPending, UploadChunk, ClockQuery,
                                KeepAlive, NodeArrival, NodeHeartbeat>;
using HeadToProf = std::variant<JobUpdate, ChunkRequest, ClockAnswer, KeepAlive, NodeRelease>;

using RelayToHead = std::variant<Bundle, ClockQuery>;
using HeadToRelay = std::variant<Bundle, ClockAnswer>;

}  // namespace prof
