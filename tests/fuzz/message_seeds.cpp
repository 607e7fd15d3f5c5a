// message-seeds FOLDER: writes conversations for the message fuzzer to start from, in today's protocol.

#include <fstream>

#include "../unit/sample_result.h"
#include "model/codec.h"

int main(int argc, char** argv) {
  using namespace prof;
  if (argc != 2) return 1;
  const auto arrival = [](Group group) { return Arrival{1, "k", std::move(group), true, Intent::kOpen, true, "gpu"}; };
  const std::vector<std::vector<Message>> conversations{
      {Hello{.rank = 0}, Launched{}, arrival({Group::Kind::kEveryone}), Yielded{"gpu"}, Finished{}, Goodbye{},
       ProcessGone{}},
      {Hello{}, CommunicatorJoined{7, 2, 1}, arrival({Group::Kind::kCommunicator, 7}), ProcessGone{true}, Hello{}},
      {Hello{}, CommunicatorJoined{7, 3, 0}, arrival({Group::Kind::kPointToPoint, 7, {0, 1}}),
       Heartbeat{{{"k", 3}}, {{"k", 3}}, true}},
      {Hello{}, MemoryExported{5}, arrival({Group::Kind::kPeerMemory, 0, {}, {5}}), arrival({})},
      {PeerHello{"host", 1, 3, {.lockstep = true}}, Notice{}, Census{{1}, {{"k"}}, {{}}}, PeerDone{}, Welcome{},
       Release{}, JobStart{}},
      {Hello{}, MemoryExported{5}, MemoryImported{5},
       Arrival{1, "k", {Group::Kind::kEveryone}, true, Intent::kOpen, true, "gpu", 0, false, {Stance::Kind::kTogether}},
       Arrival{2, "k", {}, true, Intent::kContinue, true, "gpu", 0, false, {}, 1}, EndJob{"why"}},
      {Recall{1, 2, "k", "chip"}, Parked{1, 1, "image"}, Recalled{1, 1, sample_result()}, RunEnded{}, NextRun{}},
      {sample_result(), NcclChoice{7, "ncclAllReduce", 8, "RING", "LL"}}};
  for (size_t i = 0; i < conversations.size(); ++i) {
    std::ofstream file(std::string(argv[1]) + "/" + std::to_string(i), std::ios::binary);
    for (const Message& message : conversations[i]) {
      for (const uint64_t process : {1U, 2U}) file << encode({process, message}) << "\xc1\xc1";
    }
  }
}
