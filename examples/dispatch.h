#pragma once

#include <cstdint>

constexpr int kTokenWords = 1024;
constexpr int kMostTokens = 16384;
constexpr int kMostRanks = 16;

/// One rank's memory, which all others map.
struct Mailbox {
  uint64_t arrived[kMostRanks];  ///< By sender: its blocks that have finished, over all launches.
  uint64_t gave_up;
  alignas(128) uint32_t tokens[kMostTokens][kTokenWords];  ///< A sender's token t goes to rank t % ranks.
};

struct Dispatch {
  Mailbox** mailboxes;  ///< A table on the device, by rank.
  const uint32_t* input;
  int rank;
  int ranks;
  int tokens;
  uint64_t round;  ///< From 1.
};

/// Sends this rank's tokens to their experts, and waits for those that come to its own.
void launch_dispatch(const Dispatch& work);
