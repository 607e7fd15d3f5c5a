#include <gtest/gtest.h>

#include "injection/annotations/nvtx_thread.h"
#include "injection/annotations/process_state.h"
#include "injection/nvtx/nvtx_registry.h"

namespace prof {
namespace {

TEST(NvtxRegistry, PlacesPayloadEntriesThatGiveNoOffset) {
  const std::array<nvtxPayloadSchemaEntry_t, 4> entries{
      {{.type = NVTX_PAYLOAD_ENTRY_TYPE_INT, .name = "Rank"},
       {.type = NVTX_PAYLOAD_ENTRY_TYPE_SIZE, .name = "Message size [bytes]"},
       {.type = NVTX_PAYLOAD_ENTRY_TYPE_INT, .name = "Peer rank"},
       {}}};
  NvtxRegistry registry;
  const uint64_t schema =
      registry.add_schema(nullptr, {.type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC, .entries = entries.data()});
  const std::array<int32_t, 5> payload{-3, 0, 64, 0, 9};
  const nvtxPayloadData_t data{.schemaId = schema, .size = sizeof payload - 1, .payload = payload.data()};
  const PayloadFields fields = registry.read(nullptr, {&data, 1});
  EXPECT_EQ(fields.rank, -3);
  EXPECT_EQ(fields.bytes, 64);
  EXPECT_FALSE(fields.peer);  // It lies beyond the payload's size.
}

TEST(NvtxThread, DomainsPopIndependently) {
  const std::string domain = "lib";
  NvtxThread thread;
  EXPECT_EQ(thread.push(&domain, "a", {}), 0);
  EXPECT_EQ(thread.push(nullptr, "b", {}), 0);
  EXPECT_EQ(thread.pop(&domain, {}), 0);
  EXPECT_EQ(thread.pop(&domain, {}), -1);
  ASSERT_EQ(thread.view().stack.size(), 1);
  EXPECT_EQ(thread.view().stack[0].name, "b");
}

/// Listens while it lives, and notes what it hears.
struct KeptEvents final : AnnotationListener {
  explicit KeptEvents(const NvtxThread& watched) : thread(watched) { process_state().listener = this; }
  ~KeptEvents() { process_state().listener = nullptr; }

  void on_range_end() override {}
  void on_group_end(bool /*begins*/) noexcept override { group_sizes.push_back(thread.nccl().queued().size()); }
  void on_communicator(const CommunicatorJoined& joined) override { communicators.push_back(joined.communicator); }
  void on_communicator_closed(uint64_t /*communicator*/, int /*comm_rank*/) override {}
  void on_nccl_choice(const NcclChoice& /*choice*/) override {}
  void on_copy_engines(std::string_view /*operation*/) override {}

  const NvtxThread& thread;
  std::vector<size_t> group_sizes;
  std::vector<uint64_t> communicators;
};

TEST(NvtxThread, TheListenerSeesTheCallsAtBothEndsOfTheOutermostGroupEnd) {
  const std::string nccl = "NCCL";
  NvtxThread thread;
  KeptEvents recorder(thread);
  for (const std::string_view call : {"ncclGroupStart", "ncclGroupStart", "ncclSend", "ncclGroupEnd", "ncclGroupEnd"}) {
    thread.push(&nccl, call, call == "ncclSend" ? PayloadFields{.communicator = 7, .bytes = 8} : PayloadFields{});
    thread.pop(&nccl, {});
  }
  EXPECT_EQ(recorder.group_sizes, (std::vector<size_t>{1, 1}));
}

TEST(NvtxThread, ACommunicatorIsAnnouncedOnceItHasAnIdAndGivesLaterCallsItsSize) {
  const std::string nccl = "NCCL";
  NvtxThread thread;
  KeptEvents recorder(thread);
  for (const int64_t id : {0, 41}) {
    thread.push(&nccl, "ncclCommInitRank", {});
    thread.pop(&nccl, {.communicator = id, .ranks = 4});
  }
  EXPECT_EQ(recorder.communicators, std::vector<uint64_t>{41});
  thread.push(&nccl, "ncclAllReduce", {.communicator = 41, .bytes = 8});
  EXPECT_EQ(thread.nccl().queued().at(0).ranks, 4);
  thread.pop(&nccl, {});
}

TEST(RangeLog, TheTwoKindsOfRangeMayShareAnId) {
  RangeLog log(true);
  log.open(TraceEvent::Kind::kPushPop, 1, {"", "pushed"});
  log.open(TraceEvent::Kind::kStartEnd, 1, {"", "started"});
  log.close(TraceEvent::Kind::kStartEnd, 1);
  for (const bool last : {false, true}) {
    const std::vector<TraceEvent> ended = log.take(last);
    ASSERT_EQ(ended.size(), 1);
    EXPECT_EQ(ended[0].name, last ? "pushed" : "started");
  }
}

}  // namespace
}  // namespace prof
