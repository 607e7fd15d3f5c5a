#include <gtest/gtest.h>

#include "injection/annotations/nvtx_thread.h"
#include "injection/nvtx/nvtx_payload.h"

namespace prof {
namespace {

TEST(PayloadSchema, PlacesEntriesThatGiveNoOffset) {
  const std::array<nvtxPayloadSchemaEntry_t, 4> entries{
      {{.type = NVTX_PAYLOAD_ENTRY_TYPE_INT, .name = "Rank"},
       {.type = NVTX_PAYLOAD_ENTRY_TYPE_SIZE, .name = "Message size [bytes]"},
       {.type = NVTX_PAYLOAD_ENTRY_TYPE_INT, .name = "Peer rank"},
       {}}};
  const PayloadSchema schema({.type = NVTX_PAYLOAD_SCHEMA_TYPE_STATIC, .entries = entries.data()});
  const std::array<int32_t, 5> payload{-3, 0, 64, 0, 9};
  PayloadFields fields;
  schema.read({.size = sizeof payload - 1, .payload = payload.data()}, fields);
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

}  // namespace
}  // namespace prof
