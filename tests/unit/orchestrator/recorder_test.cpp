#include "orchestrator/results/recorder.h"

#include <gtest/gtest.h>
#include <sqlite3.h>
#include <unistd.h>

#include <filesystem>

#include "sample_result.h"

namespace prof {
namespace {

TEST(Recorder, ARecordThatNoStoreTakesCostsNoOtherAndLeavesTheReportInPlace) {
  constexpr size_t kRoom = size_t{4} << 20;
  sqlite3_hard_heap_limit64(sqlite3_memory_used() + static_cast<int64_t>(kRoom));
  Recorder recorder({.run = "run"});
  const ReportPath path(testing::TempDir() + "recorder-%p", true, process_variable, "host", getpid());
  recorder.write_to(path);
  Result result = sample_result();
  for (; result.sequence < sample_result().sequence + 2; ++result.sequence) {
    recorder.add(result);
    recorder.add(SourceFile{"large.cu", std::string(2 * kRoom, 'x')});
    EXPECT_FALSE(recorder.secure().get());
  }
  Recorder::Outcome outcome = recorder.finish({});
  sqlite3_hard_heap_limit64(0);
  sqlite3_soft_heap_limit64(0);
  EXPECT_EQ(outcome.refusal, "2 records: out of memory");
  EXPECT_EQ(outcome.failure, "");
  EXPECT_EQ(outcome.path, path.name());
  EXPECT_FALSE(outcome.whole);
  EXPECT_EQ(Store::open(outcome.path).count(), 2);
  std::filesystem::remove(outcome.path);
}

TEST(Recorder, ResultsThatWaitForTheNextCommitAreOnDiskOnceSecuredOrFinished) {
  Recorder recorder({.run = "run"});
  const ReportPath path(testing::TempDir() + "recorder-%p", true, process_variable, "host", getpid());
  recorder.write_to(path);
  Result result = sample_result();
  const auto add_three = [&] {
    for (int i = 0; i < 3; ++i, ++result.sequence) recorder.add(result);
  };
  for (int added = 3; added <= 12; added += 3) {
    add_three();
    ASSERT_TRUE(recorder.secure().get());
    EXPECT_EQ(Store::open(path.name()).count(), added);
  }
  add_three();
  EXPECT_TRUE(recorder.finish({}).whole);
  EXPECT_EQ(Store::open(path.name()).count(), 15);
  std::filesystem::remove(path.name());
}

}  // namespace
}  // namespace prof
