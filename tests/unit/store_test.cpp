#include "report/store.h"

#include <gmock/gmock.h>

#include "sample_result.h"

namespace prof {
namespace {

std::vector<Result> contents(Store& store) {
  std::vector<Result> results;
  store.for_each([&](const Result& result) { results.push_back(result); });
  return results;
}

TEST(Store, AResultSurvives) {
  Store store = Store::create();
  store.add(sample_result());
  EXPECT_THAT(contents(store), testing::ElementsAre(sample_result()));
}

TEST(Store, TheLatestRevisionWinsInAnyOrder) {
  Result later = sample_result();
  ++later.revision;
  later.samples.clear();
  Store store = Store::create();
  for (const Result& result : {sample_result(), later, sample_result()}) store.add(result);
  EXPECT_THAT(contents(store), testing::ElementsAre(later));
}

TEST(Store, AFailedTransactionLeavesNothing) {
  Store store = Store::create();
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
