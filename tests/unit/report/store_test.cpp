#include "report/store/store.h"

#include <gmock/gmock.h>

#include <cmath>

#include "sample_result.h"

namespace prof {
namespace {

std::vector<Result> contents(Store& store) {
  std::vector<Result> results;
  store.for_each([&](const Result& result) { results.push_back(result); });
  return results;
}

TEST(Store, AResultSurvives) {
  Store store = Store::temporary();
  store.add(sample_result());
  EXPECT_THAT(contents(store), testing::ElementsAre(sample_result()));
}

TEST(Store, APointThatIsNoNumberIsLeftOut) {
  Result result = sample_result();
  auto& points = result.timelines.at(0).points;
  points.insert(points.end(), {{NAN, 1, 1}, {100, NAN, 1}, {200, 1, NAN}, {300, 1, INFINITY}});
  Store store = Store::temporary();
  store.add(result);
  EXPECT_THAT(contents(store), testing::ElementsAre(sample_result()));
}

TEST(Store, TheLatestRevisionWinsInAnyOrder) {
  Result later = sample_result();
  ++later.revision;
  later.samples.clear();
  Store store = Store::temporary();
  for (const Result& result : {sample_result(), later, sample_result()}) store.add(result);
  EXPECT_THAT(contents(store), testing::ElementsAre(later));
}

TEST(Store, ACallHasEveryChoiceThatWasMadeForItsLike) {
  Result result = sample_result();
  result.launch.nccl_calls = {{"ncclAllReduce", 7, 64}, {"ncclAllGather", 7, 64}};
  Store early = Store::temporary();
  for (const char* algorithm : {"TREE", "RING", "TREE"}) early.add(NcclChoice{7, "ncclAllReduce", 64, algorithm, "LL"});
  early.add(NcclChoice{7, "ncclAllReduce", 65, "NVLS", "SIMPLE"});
  early.add(NcclChoice{8, "ncclAllGather", 64, "PAT", "SIMPLE"});
  Store store = Store::temporary();
  store.add(early);
  store.add(result);
  ++result.sequence;
  result.launch.kernel.function = "ncclSymkDevKernel_AllReduce";
  store.add(result);
  const auto results = contents(store);
  EXPECT_THAT(results.at(0).launch.nccl_calls,
              testing::ElementsAre(NcclCall{"ncclAllReduce", 7, 64, {}, {}, "RING or TREE", "LL"},
                                   NcclCall{"ncclAllGather", 7, 64}));
  EXPECT_EQ(results.at(1).launch.nccl_calls, result.launch.nccl_calls);
}

TEST(Store, AFailedTransactionLeavesNothing) {
  Store store = Store::temporary();
  const auto fail = [&] {
    store.add(sample_result());
    throw ReportError("disk full");
  };
  EXPECT_THROW(store.transaction(fail), ReportError);
  EXPECT_EQ(store.count(), 0);
  store.add(sample_result());
  EXPECT_THAT(contents(store), testing::ElementsAre(sample_result()));
}

}  // namespace
}  // namespace prof
