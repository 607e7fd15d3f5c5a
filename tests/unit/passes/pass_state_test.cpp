#include "passes/pass_state.h"

#include <gtest/gtest.h>

namespace prof {
namespace {

using namespace std::chrono_literals;
using PassAction = PassState::Action;
using PassPhase = PassState::Phase;

PassState after_launch(PassState::Batch batch, bool succeeded = true) {
  PassState state;
  state.launch_begins(batch);
  state.launch_returned(succeeded);
  return state;
}

TEST(PassState, GoesThroughItsPhases) {
  PassState state;
  EXPECT_EQ(state.phase(), PassPhase::kClosed);
  EXPECT_EQ(state.on(PassEvent::kExit, 0s), PassAction::kKeep);
  state.launch_begins(PassState::Batch{.mode = RangeMode::kUser, .covers_range = true});
  EXPECT_EQ(state.phase(), PassPhase::kLaunching);
  state.launch_returned(true);
  EXPECT_EQ(state.phase(), PassPhase::kInRange);
  state.range_ended();
  EXPECT_EQ(state.phase(), PassPhase::kOpen);
  state.closed();
  EXPECT_EQ(state.phase(), PassPhase::kClosed);
}

TEST(PassState, AnAutoRangeClosesWithItsLastLaunchOrAFailedOne) {
  EXPECT_EQ(after_launch({}).on(PassEvent::kLaunchReturned, 0s), PassAction::kKeep);
  EXPECT_EQ(after_launch({.is_full = true}).on(PassEvent::kLaunchReturned, 0s), PassAction::kClose);
  EXPECT_EQ(after_launch({}, false).on(PassEvent::kLaunchReturned, 0s), PassAction::kClose);
}

TEST(PassState, AUserRangeIsNeverWaitedForInItsExitCallback) {
  const PassState state = after_launch({.mode = RangeMode::kUser, .is_full = true});
  EXPECT_EQ(state.on(PassEvent::kLaunchReturned, 0s), PassAction::kKeep);
  EXPECT_TRUE(state.is_urgent());
  EXPECT_EQ(state.on(PassEvent::kTick, 0s), PassAction::kCloseAfterGlance);
  EXPECT_EQ(state.on(PassEvent::kOtherLaunch, 0s), PassAction::kCloseAfterDrain);
}

TEST(PassState, ACopyDisturbsOnlyAUserRange) {
  EXPECT_EQ(after_launch({}).on(PassEvent::kCopy, 0s), PassAction::kKeep);
  EXPECT_EQ(after_launch({.mode = RangeMode::kUser}).on(PassEvent::kCopy, 0s), PassAction::kCloseAfterDrain);
}

TEST(PassState, APlannedBatchOutlastsAPause) {
  const PassState unplanned = after_launch({});
  EXPECT_EQ(unplanned.on(PassEvent::kSynchronised, 0s), PassAction::kClose);
  EXPECT_EQ(unplanned.on(PassEvent::kTick, 200ms), PassAction::kKeep);
  EXPECT_EQ(unplanned.on(PassEvent::kTick, 300ms), PassAction::kClose);
  const PassState planned = after_launch({.is_planned = true});
  EXPECT_EQ(planned.on(PassEvent::kSynchronised, 0s), PassAction::kKeep);
  EXPECT_EQ(planned.on(PassEvent::kTick, 1900ms), PassAction::kKeep);
  EXPECT_EQ(planned.on(PassEvent::kTick, 2100ms), PassAction::kClose);
}

TEST(PassState, LaunchesAndCopiesBelongToAnOpenRange) {
  const PassState state = after_launch({.mode = RangeMode::kUser, .covers_range = true});
  for (const auto event : {PassEvent::kOtherLaunch, PassEvent::kLaunchWithoutCalls, PassEvent::kCopy})
    EXPECT_EQ(state.on(event, 0s), PassAction::kKeep);
  EXPECT_EQ(state.on(PassEvent::kYield, 0s), PassAction::kCannotClose);
}

TEST(PassState, NothingClosesItDuringALaunch) {
  PassState state;
  state.launch_begins(PassState::Batch{.mode = RangeMode::kUser});
  for (int event = 0; event <= static_cast<int>(PassEvent::kExit); ++event) {
    const PassAction action = state.on(static_cast<PassEvent>(event), 1h);
    EXPECT_TRUE(action == PassAction::kKeep || action == PassAction::kCannotClose) << event;
  }
}

TEST(PassState, WorkThatGetsInSpoilsItAndIsNotHeldUpAgain) {
  PassState state = after_launch({});
  state.stayed_open(PassEvent::kYield);
  EXPECT_FALSE(state.is_spoiled());
  ASSERT_EQ(state.on(PassEvent::kLaunchWithoutCalls, 0s), PassAction::kCannotClose);
  state.stayed_open(PassEvent::kLaunchWithoutCalls);
  EXPECT_TRUE(state.is_spoiled());
  EXPECT_EQ(state.on(PassEvent::kOtherLaunch, 0s), PassAction::kCloseIfIdle);
  EXPECT_EQ(state.on(PassEvent::kTick, 0s), PassAction::kCloseAfterGlance);
  state.closed();
  EXPECT_FALSE(state.is_spoiled());
}

TEST(PassState, ALaunchThatIsOnlyTimedCannotSpoilTheNextPass) {
  PassState state;
  state.launch_begins(std::nullopt);
  EXPECT_TRUE(state.is_launching());
  state.spoil();
  state.launch_returned(true);
  state.launch_begins(PassState::Batch{});
  EXPECT_FALSE(state.is_spoiled());
}

}  // namespace
}  // namespace prof
