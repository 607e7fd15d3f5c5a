#include "lockstep/roster.h"

#include <gtest/gtest.h>

namespace prof {
namespace {

Roster::Entry admit(Roster& roster, int peer, uint64_t process, std::optional<int> rank, int siblings = 1) {
  std::optional<Process> conflict;
  return roster.admit({peer, process}, {.rank = rank, .siblings = siblings}, conflict);
}

TEST(Roster, EachPeerBringsItsRanks) {
  Roster roster;
  roster.add_peer(0, "a", 0, {});
  roster.add_peer(1, "b", 1, {});
  for (const int rank : {0, 1, 2}) admit(roster, rank / 2, static_cast<uint64_t>(rank), rank, 2);
  EXPECT_FALSE(roster.complete());
  EXPECT_EQ(roster.describe_absent(), "rank 3 on b");
  admit(roster, 1, 3, 3, 2);
  EXPECT_TRUE(roster.complete());
}

TEST(Roster, ARanksChildIsNoRank) {
  Roster roster;
  roster.add_peer(0, "a", 5, {});
  EXPECT_TRUE(admit(roster, 0, 1, 5).is_rank());
  const Roster::Entry child = admit(roster, 0, 2, 5);
  EXPECT_FALSE(child.is_rank());
  EXPECT_EQ(child.process.rank, 5);
}

TEST(Roster, WithNoLauncherRanksAreNumberedAsTheyCome) {
  Roster roster;
  roster.add_peer(0, "a", {}, 2);
  EXPECT_EQ(admit(roster, 0, 1, {}).id, 0);
  EXPECT_EQ(admit(roster, 0, 2, {}).id, 1);
  roster.remove({0, 1});
  EXPECT_EQ(admit(roster, 0, 3, {}).id, 0);
}

}  // namespace
}  // namespace prof
