#include "injection/support/mutex.h"

#include <gtest/gtest.h>

#include <thread>

namespace prof {
namespace {

// The tests name the checked types, so that they run in a release build too.
using CheckedMutex = OrderedMutex<std::mutex, LockOrderCheck>;
using CheckedTimedMutex = OrderedMutex<std::timed_mutex, LockOrderCheck>;
static_assert(sizeof(OrderedMutex<std::mutex, NoLockOrderCheck>) == sizeof(std::mutex));

constexpr const char* kBrokenOrder = "waits for the mutex of outer:1 while it holds that of inner:2";

struct LockOrderDeathTest : testing::Test {
  CheckedMutex outer{LockLevel::kContext, "outer", 1};
  CheckedMutex inner{LockLevel::kLeaf, "inner", 2};
};

TEST_F(LockOrderDeathTest, AnOuterMutexAfterAnInnerOneAborts) {
  const std::lock_guard lock(inner);
  EXPECT_DEATH(outer.lock(), kBrokenOrder);
}

TEST_F(LockOrderDeathTest, TwoLeavesAbortAndAreNamedByTheirPlace) {
  CheckedMutex other(LockLevel::kLeaf);
  const std::lock_guard lock(inner);
  EXPECT_DEATH(other.lock(), "mutex_test.cpp:[0-9]+ while it holds that of inner:2");
}

TEST_F(LockOrderDeathTest, ATimedWaitIsChecked) {
  CheckedTimedMutex timed(LockLevel::kContext, "outer", 1);
  const std::lock_guard lock(inner);
  EXPECT_DEATH(timed.try_lock_for(std::chrono::seconds(1)), kBrokenOrder);
}

TEST_F(LockOrderDeathTest, WaitingOnAConditionUnderAnInnerMutexAborts) {
  Condition condition;
  std::unique_lock lock(outer);
  const std::lock_guard other(inner);
  EXPECT_DEATH(condition.wait_until(lock, Clock::now() + std::chrono::seconds(60), [] { return false; }), kBrokenOrder);
}

TEST_F(LockOrderDeathTest, ATryIsAllowedAtAnyLevelAndThenCountsAsHeld) {
  std::unique_lock first(inner);
  const std::unique_lock second(outer, std::try_to_lock);
  ASSERT_TRUE(second);
  first.unlock();  // Not the newest.
  CheckedMutex outermost(LockLevel::kHousekeeping);
  EXPECT_DEATH(outermost.lock(), "while it holds that of outer:1");
  first.lock();
}

TEST(Condition, LetsAnotherThreadTakeTheMutex) {
  CheckedMutex mutex(LockLevel::kLeaf);
  Condition condition;
  bool is_set = false;
  std::unique_lock lock(mutex);
  EXPECT_FALSE(condition.wait_until(lock, Clock::now() + std::chrono::milliseconds(1), [&] { return is_set; }));
  const std::jthread setter([&] {
    const std::lock_guard other(mutex);
    is_set = true;
    condition.notify_all();
  });
  EXPECT_TRUE(condition.wait_until(lock, Clock::now() + std::chrono::seconds(60), [&] { return is_set; }));
}

}  // namespace
}  // namespace prof
