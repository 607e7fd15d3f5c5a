#include "injection/nccl/nccl_calls.h"

#include <gtest/gtest.h>

#include "model/traffic.h"

namespace prof {
namespace {

void call_in_nccl(NcclCalls& calls, const char* function) {
  calls.push(function, {});
  calls.pop(function, {});
}

/// A null `comm_rank` stands for a call that the plugin does not hear of.
void queue_all_reduce(NcclCalls& calls, int64_t bytes, NcclCalls::CommRank* comm_rank) {
  PayloadFields payload;
  payload.communicator = 7;
  payload.bytes = bytes;
  calls.push("ncclAllReduce", payload);
  if (comm_rank != nullptr) calls.queued_for(*comm_rank);
  calls.pop("ncclAllReduce", {});
}

TEST(NcclCalls, AGroupCarriesItsCallsToItsEnd) {
  NcclCalls nccl;
  for (const char* function : {"ncclGroupStart", "ncclSend", "ncclRecv"}) {
    nccl.push(function, function[4] == 'G' ? PayloadFields{} : PayloadFields{.communicator = 7, .bytes = 8, .peer = 2});
    nccl.pop(function, {});
  }
  EXPECT_TRUE(nccl.current().empty());
  nccl.push("ncclGroupEnd", {});
  EXPECT_EQ(nccl.current().size(), 2);
  EXPECT_EQ(group_of(nccl.current()).value().comm_ranks, std::vector{2});
  nccl.pop("ncclGroupEnd", {});
  nccl.push("ncclCommFinalize", {});
  EXPECT_TRUE(nccl.current().empty());
  nccl.pop("ncclCommFinalize", {});
}

TEST(NcclCalls, CallsOnTwoCommunicatorsGiveNoGroup) {
  EXPECT_FALSE(group_of({{"ncclAllReduce", 1}, {"ncclAllReduce", 2}}));
}

TEST(NcclCalls, EachGpuOfOneThreadHasItsOwnCalls) {
  NcclCalls calls;
  NcclCalls::CommRank first{7};
  NcclCalls::CommRank second{7};
  call_in_nccl(calls, "ncclGroupStart");
  queue_all_reduce(calls, 100, &first);
  queue_all_reduce(calls, 100, &second);
  calls.push("ncclGroupEnd", {});
  for (const NcclCalls::CommRank* comm_rank : {&first, &second}) {
    calls.launch_begins(*comm_rank);
    EXPECT_EQ(traffic_of(calls.current()).value_or(Traffic()).bytes, 100U);
    EXPECT_FALSE(group_of(calls.current()));
    calls.launch_ended();
  }
  calls.pop("ncclGroupEnd", {});
  EXPECT_TRUE(calls.current().empty());
}

TEST(NcclCalls, AnotherThreadLaunchesForTheWholeGroup) {
  NcclCalls caller;
  NcclCalls helper;
  NcclCalls::CommRank comm_rank{7};
  call_in_nccl(caller, "ncclGroupStart");
  queue_all_reduce(caller, 100, &comm_rank);
  queue_all_reduce(caller, 20, nullptr);
  call_in_nccl(caller, "ncclGroupEnd");
  helper.launch_begins(comm_rank);
  EXPECT_EQ(traffic_of(helper.current()).value_or(Traffic()).bytes, 120U);
  EXPECT_EQ(group_of(helper.current()).value_or(Group()).communicator, 7U);
  helper.launch_ended();
  EXPECT_TRUE(helper.current().empty());
}

}  // namespace
}  // namespace prof
