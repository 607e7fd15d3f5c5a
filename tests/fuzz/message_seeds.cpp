// message-seeds FOLDER: writes conversations for the message fuzzer to start from, in today's protocol.

#include <fstream>

#include "../unit/sample_result.h"
#include "protocol/codec.h"

namespace {

using namespace prof;

/// What a rank sends for the report. Large numbers take all their bytes, any of which a mutation can then change.
std::vector<ReportRecord> report_of(int rank) {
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

/// Encodes the messages, each followed by the fuzzer's separator.
template <class Direction>
std::string said(std::initializer_list<Direction> messages) {
  std::string bytes;
  for (const Direction& message : messages) bytes += encode<Direction>(message) + "\xc1\xc1";
  return bytes;
}

std::string said_by_two(std::initializer_list<AgentEvent> events) {
  std::string bytes;
  for (const AgentEvent& event : events) bytes += said<ProfToHead>({FromAgent{1, event}, FromAgent{2, event}});
  return bytes;
}

std::string both_gone(bool silent) { return said<ProfToHead>({ProcessGone{1, silent}, ProcessGone{2, silent}}); }

GateArrival arrival(Group group, ReplayCapability capability = {}) {
  return {1, "k", std::move(group), true, Intent::kOpen, true, "gpu", 0, false, std::move(capability), true};
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) return 1;
  const Group everyone{Group::Kind::kEveryone};
  const Group communicator{Group::Kind::kCommunicator, 7};
  std::vector<std::string> conversations{
      said_by_two({Hello{.rank = 0}, Launched{}, LaunchCount{"k", everyone, false, 3}, arrival(everyone),
                   BarrierArrival{2, 1}, Yielded{"gpu"}, Finished{}, AgentExit{}}) +
          both_gone(false),
      said_by_two({Hello{}, CommunicatorJoined{7, 2, 1}, arrival(communicator)}) + both_gone(true) +
          said_by_two({Hello{}}),
      said_by_two({Hello{}, CommunicatorJoined{7, 3, 0}, arrival({Group::Kind::kPointToPoint, 7, {0, 1}}),
                   Heartbeat{{{"k", 3}}, {{"k", 3}}, true}}),
      said_by_two({Hello{}}) +
          said<ProfToHead>({NodeArrival{arrival(everyone), {1, 2}, {{0, 1, "a"}, {0, 2, "b"}}},
                            NodeArrival{arrival(communicator), {3, 4}}, NodeHeartbeat{{1}}}) +
          both_gone(false),
      said_by_two({Hello{}, MemoryExported{5}, arrival({Group::Kind::kPeerMemory, 0, {}, {5}}), arrival({})}),
      said_by_two({Hello{}, MemoryExported{5}, MemoryImported{5},
                   arrival(everyone, {ReplayCapability::Kind::kTogether}), ReplayStep{2, 1, "k", "gpu", 0, true, true},
                   EndJob{"why"}}),
      said<ProfToHead>({PeerHello{"host", 1, 3, {.lockstep = true}}, Notice{}}) +
          said<Upload>({FilterStats{{1}, {{"k"}}, {{}}}, RunEnded{}, PeerDone{}}) +
          said<HeadToProf>({JobStart{}, ToAgent{1, Release{}}, NextRun{}}),
      said<AgentToProf>({ResumeQuery{1, 2, "k", "chip"}, SavedCounters{1, 1, "image"}}) +
          said<ProfToAgent>({AgentConfig{}, ResumeState{1, 1, sample_result()}}),
      said<RelayToHead>({Bundle{{{1, "part"}}}, ClockQuery{}}) + said<HeadToRelay>({ClockAnswer{}}),
      said<Upload>({sample_result(), NcclChoice{7, "ncclAllReduce", 8, "RING", "LL"},
                    Coverage{.launches = 9, .counts = {{0, 8}}}})};
  const std::array ranks{report_of(0), report_of(1)};
  std::string whole_report;
  for (size_t part = 0; part < ranks[0].size(); ++part) {
    whole_report += said<Upload>({ranks[0][part]});
    conversations.push_back(said<Upload>({ranks[0][0], ranks[0][part], ranks[1][part]}));
  }
  conversations.push_back(whole_report);
  for (size_t i = 0; i < conversations.size(); ++i)
    std::ofstream(std::string(argv[1]) + "/" + std::to_string(i), std::ios::binary) << conversations[i];
}
