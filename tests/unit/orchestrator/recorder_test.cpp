#include "orchestrator/results/recorder.h"

#include <gtest/gtest.h>
#include <sqlite3.h>
#include <unistd.h>

#include <atomic>
#include <filesystem>

#include "model/limits.h"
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
    EXPECT_FALSE(recorder.flush().get());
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

TEST(Recorder, ResultsThatWaitForTheNextCommitAreOnDiskOnceFlushedOrFinished) {
  Recorder recorder({.run = "run"});
  const ReportPath path(testing::TempDir() + "recorder-%p", true, process_variable, "host", getpid());
  recorder.write_to(path);
  Result result = sample_result();
  const auto add_three = [&] {
    for (int i = 0; i < 3; ++i, ++result.sequence) recorder.add(result);
  };
  for (int added = 3; added <= 12; added += 3) {
    add_three();
    ASSERT_TRUE(recorder.flush().get());
    EXPECT_EQ(Store::open(path.name()).count(), added);
  }
  add_three();
  EXPECT_TRUE(recorder.finish({}).whole);
  EXPECT_EQ(Store::open(path.name()).count(), 15);
  std::filesystem::remove(path.name());
}

/// Hooks every database that is opened meanwhile, so that a test can stall commits or fail a statement.
class RecorderWithFaults : public testing::Test {
 protected:
  RecorderWithFaults() { sqlite3_auto_extension(reinterpret_cast<void (*)()>(install)); }
  ~RecorderWithFaults() override {
    sqlite3_reset_auto_extension();
    refuses_to_delete_notices = false;
  }

  static int install(sqlite3* database, char** /*error*/, const sqlite3_api_routines* /*api*/) {
    sqlite3_commit_hook(database, await_disk, nullptr);
    return sqlite3_set_authorizer(database, authorize, nullptr);
  }
  static int await_disk(void* /*user*/) {
    const std::lock_guard wait(disk);
    return 0;
  }
  static int authorize(void* /*user*/, int action, const char* table, const char*, const char*, const char*) {
    const bool refuses = refuses_to_delete_notices && action == SQLITE_DELETE && table == std::string("notices");
    return refuses ? SQLITE_DENY : SQLITE_OK;
  }

  static inline std::atomic<bool> refuses_to_delete_notices = false;
  static inline std::mutex disk;
};

TEST_F(RecorderWithFaults, KeepsTheResultsIfEvenMemoryRefusesTheLastUpdate) {
  Recorder recorder({.run = "run"});
  const ReportPath path(testing::TempDir() + "recorder-%p", true, process_variable, "host", getpid());
  recorder.write_to(path);
  recorder.add(sample_result());
  refuses_to_delete_notices = true;
  Recorder::Outcome outcome = recorder.finish({});
  EXPECT_EQ(outcome.refusal, "its last update: not authorized");
  EXPECT_TRUE(outcome.whole);
  EXPECT_EQ(outcome.store.count(), 1);
  EXPECT_EQ(outcome.path, path.name());
  EXPECT_EQ(Store::open(path.name()).count(), 1);
  std::filesystem::remove(path.name());
}

TEST_F(RecorderWithFaults, AsksForAPauseWhileTheDiskStallsAndNoLonger) {
  Recorder recorder({.run = "run"});
  const auto add = [&](size_t records) {
    for (size_t i = 0; i < records; ++i) recorder.add(Notice{});
    return recorder.backlog();
  };
  {
    const std::lock_guard stall(disk);
    EXPECT_EQ(add(limits::kUnwrittenRecords), Recorder::Backlog::kShort);
    EXPECT_EQ(add(1), Recorder::Backlog::kLong);
    EXPECT_EQ(add(limits::kUnwrittenRecords - 1), Recorder::Backlog::kLong);
    EXPECT_EQ(add(1), Recorder::Backlog::kFull);
  }
  EXPECT_TRUE(recorder.flush().get());
  EXPECT_EQ(recorder.backlog(), Recorder::Backlog::kShort);
}

}  // namespace
}  // namespace prof
