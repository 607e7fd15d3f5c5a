// message-seeds FOLDER: writes conversations for the message fuzzer to start from, in today's protocol.

#include <fstream>

#include "../unit/sample_result.h"
#include "protocol/codec.h"

namespace {

using namespace prof;

/// What a rank sends for the report. Large numbers take all their bytes, any of which a mutation can then change.
std::vector<Message> report_of(int rank) {
  constexpr int64_t kLong = int64_t{1} << 40;
  Result result = sample_result();
  result.process.rank = rank;
  result.metrics.push_back({std::string(kDurationMetric), "ns", 0.1 + rank});
  const TraceEvent kernel{TraceEvent::Kind::kKernel, 1, "k", "", kLong, kLong, kLong};
  const TraceEvent range{TraceEvent::Kind::kPushPop, 1, "r", "", kLong, kLong};
  return {result, ArrivalRecord{"run", 1, result.process, "gpu", "k", result.gate, 0, kLong, kLong, kLong, true, kLong},
          TracePart{"run", result.process, false, 0, {{.number = 1}}, {kernel, kernel, range}},
          Disassembly{result.code.front().function, {{16, "LDG R1, [R2]", "a.cu", 1, 1}, {32, "EXIT", "a.cu", 2}}},
          SourceFile{"a.cu", "load\nend"}};
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 1;
  const auto arrival = [](Group group) { return Arrival{1, "k", std::move(group), true, Intent::kOpen, true, "gpu"}; };
  std::vector<std::vector<Message>> conversations{
      {Hello{.rank = 0}, Launched{}, arrival({Group::Kind::kEveryone}), Yielded{"gpu"}, Finished{}, AgentExit{},
       ProcessGone{}},
      {Hello{}, CommunicatorJoined{7, 2, 1}, arrival({Group::Kind::kCommunicator, 7}), ProcessGone{true}, Hello{}},
      {Hello{}, CommunicatorJoined{7, 3, 0}, arrival({Group::Kind::kPointToPoint, 7, {0, 1}}),
       Heartbeat{{{"k", 3}}, {{"k", 3}}, true}},
      {Hello{}, NodeArrival{arrival({Group::Kind::kEveryone}), {1, 2}, {{0, 1, "a"}, {0, 2, "b"}}},
       NodeArrival{arrival({Group::Kind::kCommunicator, 7}), {3, 4}}, ProcessGone{}, NodeHeartbeat{{1}}},
      {Hello{}, MemoryExported{5}, arrival({Group::Kind::kPeerMemory, 0, {}, {5}}), arrival({})},
      {PeerHello{"host", 1, 3, {.lockstep = true}}, Notice{}, FilterStats{{1}, {{"k"}}, {{}}}, PeerDone{},
       AgentConfig{}, Release{}, JobStart{}},
      {Hello{}, MemoryExported{5}, MemoryImported{5},
       Arrival{1,
               "k",
               {Group::Kind::kEveryone},
               true,
               Intent::kOpen,
               true,
               "gpu",
               0,
               false,
               {ReplayCapability::Kind::kTogether}},
       Arrival{2, "k", {}, true, Intent::kContinue, true, "gpu", 0, false, {}, 1}, EndJob{"why"}},
      {ResumeQuery{1, 2, "k", "chip"}, SavedCounters{1, 1, "image"}, ResumeState{1, 1, sample_result()}, RunEnded{},
       NextRun{}},
      {sample_result(), NcclChoice{7, "ncclAllReduce", 8, "RING", "LL"}, Coverage{.launches = 9, .counts = {{0, 8}}}}};
  const std::array ranks{report_of(0), report_of(1)};
  conversations.push_back(ranks[0]);
  for (size_t part = 0; part < ranks[0].size(); ++part)
    conversations.push_back({ranks[0][0], ranks[0][part], ranks[1][part]});
  for (size_t i = 0; i < conversations.size(); ++i) {
    std::ofstream file(std::string(argv[1]) + "/" + std::to_string(i), std::ios::binary);
    for (const Message& message : conversations[i]) {
      for (const uint64_t process : {1U, 2U}) file << encode({process, message}) << "\xc1\xc1";
    }
  }
}
