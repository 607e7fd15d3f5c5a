#include "passes/pass_scheduler.h"

#include <gmock/gmock.h>

#include "passes/drain_backoff.h"

namespace prof {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

PassScheduler::Outcome run_pass(PassScheduler& spread, const std::vector<WorkKey>& works,
                                std::optional<uint32_t> cheap = {}) {
  spread.begin(works.front(), RangeMode::kAuto, cheap);
  for (const WorkKey work : works) {
    EXPECT_TRUE(spread.fits(work, RangeMode::kAuto));
    spread.take(work);
  }
  return spread.finish();
}

TEST(PassScheduler, ABatchCompletesAfterAllPasses) {
  PassScheduler spread(2, 8);
  EXPECT_FALSE(run_pass(spread, {1, 2, 3}).retired);
  const auto outcome = run_pass(spread, {1, 2, 3});
  EXPECT_THAT(outcome.advanced, ElementsAre(0, 1, 2));
  EXPECT_EQ(outcome.passes_done, 2);
  EXPECT_TRUE(outcome.retired);
  EXPECT_EQ(spread.begin(1, RangeMode::kAuto, {}).launches, 3);
}

TEST(PassScheduler, RecurringWorkEndsTheFirstPass) {
  PassScheduler spread(2, 8);
  spread.begin(1, RangeMode::kAuto, {});
  spread.take(1);
  EXPECT_FALSE(spread.fits(1, RangeMode::kAuto));
}

TEST(PassScheduler, AShortPassRestartsOnlyTheRest) {
  PassScheduler spread(3, 8);
  run_pass(spread, {1, 2, 3});
  const auto outcome = run_pass(spread, {1});
  EXPECT_THAT(outcome.advanced, ElementsAre(0));
  EXPECT_THAT(outcome.restarted, ElementsAre(2, 3));
  EXPECT_EQ(run_pass(spread, {3, 2}).passes_done, 1);
}

TEST(PassScheduler, TakesTheCheapPassOnlyIfItIsMissing) {
  PassScheduler spread(3, 8);
  run_pass(spread, {1}, 2);
  EXPECT_EQ(spread.begin(1, RangeMode::kAuto, 2).index, 0);
}

TEST(PassScheduler, ADiscardedPassKeepsEarlierOnesOnlyIfTheImageIsIntact) {
  PassScheduler spread(3, 8);
  run_pass(spread, {1});
  spread.begin(1, RangeMode::kAuto, {});
  EXPECT_THAT(spread.discard(true).restarted, IsEmpty());
  EXPECT_EQ(spread.begin(1, RangeMode::kAuto, {}).index, 1);
  EXPECT_THAT(spread.discard(false).restarted, ElementsAre(1));
}

Place place_in(std::vector<WorkKey> works, size_t index) {
  return {std::make_shared<Step>(Step{std::move(works)}), index};
}

TEST(PassScheduler, APlannedBatchRunsOnThroughFillersToTheLastWantedLaunch) {
  PassScheduler spread(2, 8);
  const Place place = place_in({1, 9, 1, 2, 9, 9}, 0);
  const auto plan = spread.plan(
      place, [](WorkKey work) { return work == 9 ? PassScheduler::Use::kFiller : PassScheduler::Use::kWanted; });
  EXPECT_THAT(plan, ElementsAre(1, 9, 1, 2));
  spread.begin(1, RangeMode::kAuto, {}, plan);
  for (const WorkKey work : plan) spread.take(work, work != 9);
  EXPECT_TRUE(spread.filled());
  EXPECT_THAT(spread.finish().advanced, ElementsAre(0, 3));
  EXPECT_EQ(spread.action_for(1, Place{place.step, 2}), PassScheduler::Action::kWait);
  EXPECT_EQ(spread.action_for(1, place), PassScheduler::Action::kBegin);
  EXPECT_EQ(spread.action_for(2, place_in({2, 5}, 0)), PassScheduler::Action::kCut);
}

TEST(PassScheduler, ADroppedResultCostsTheOthersNothingUnlessItLeadsTheBatch) {
  PassScheduler spread(3, 8);
  run_pass(spread, {1, 2, 3});
  EXPECT_THAT(spread.drop(2).restarted, IsEmpty());
  EXPECT_THAT(run_pass(spread, {1, 2, 3}).advanced, ElementsAre(0, 2));
  EXPECT_THAT(spread.drop(1).restarted, ElementsAre(3));
}

TEST(DrainBackoff, WaitsBrieflyAfterAFailureAndLongerLater) {
  DrainBackoff backoff(30s);
  const Instant start{1h};
  EXPECT_EQ(backoff.timeout(1, start), 2s);
  backoff.failed(1, 2s, start);
  EXPECT_EQ(backoff.timeout(2, start), 20ms);
  backoff.succeeded();
  EXPECT_EQ(backoff.timeout(2, start), 2s);
  EXPECT_EQ(backoff.timeout(1, start + 7s), 20ms);
  EXPECT_EQ(backoff.timeout(1, start + 8s), 4s);
}

}  // namespace
}  // namespace prof
