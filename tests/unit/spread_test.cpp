#include "lockstep/spread.h"

#include <gmock/gmock.h>

#include "lockstep/patience.h"

namespace prof {
namespace {

using namespace std::chrono_literals;
using testing::ElementsAre;
using testing::IsEmpty;

Spread::Outcome run_pass(Spread& spread, const std::vector<WorkKey>& works, std::optional<uint32_t> cheap = {}) {
  spread.begin(works.front(), RangeMode::kAuto, cheap);
  for (const WorkKey work : works) {
    EXPECT_TRUE(spread.fits(work, RangeMode::kAuto));
    spread.take(work);
  }
  return spread.finish();
}

TEST(Spread, ABatchCompletesAfterAllPasses) {
  Spread spread(2, 8);
  EXPECT_FALSE(run_pass(spread, {1, 2, 3}).retired);
  const auto outcome = run_pass(spread, {1, 2, 3});
  EXPECT_THAT(outcome.advanced, ElementsAre(1, 2, 3));
  EXPECT_EQ(outcome.passes_done, 2);
  EXPECT_TRUE(outcome.retired);
  EXPECT_EQ(spread.begin(1, RangeMode::kAuto, {}).launches, 3);
}

TEST(Spread, RecurringWorkEndsTheFirstPass) {
  Spread spread(2, 8);
  spread.begin(1, RangeMode::kAuto, {});
  spread.take(1);
  EXPECT_FALSE(spread.fits(1, RangeMode::kAuto));
}

TEST(Spread, AShortPassRestartsOnlyTheRest) {
  Spread spread(3, 8);
  run_pass(spread, {1, 2, 3});
  const auto outcome = run_pass(spread, {1});
  EXPECT_THAT(outcome.advanced, ElementsAre(1));
  EXPECT_THAT(outcome.restarted, ElementsAre(2, 3));
  EXPECT_EQ(run_pass(spread, {3, 2}).passes_done, 1);
}

TEST(Spread, TakesTheCheapPassOnlyIfItIsMissing) {
  Spread spread(3, 8);
  run_pass(spread, {1}, 2);
  EXPECT_EQ(spread.begin(1, RangeMode::kAuto, 2).index, 0);
}

TEST(Spread, ADiscardedPassKeepsEarlierOnesOnlyIfTheImageIsIntact) {
  Spread spread(3, 8);
  run_pass(spread, {1});
  spread.begin(1, RangeMode::kAuto, {});
  EXPECT_THAT(spread.discard(true).restarted, IsEmpty());
  EXPECT_EQ(spread.begin(1, RangeMode::kAuto, {}).index, 1);
  EXPECT_THAT(spread.discard(false).restarted, ElementsAre(1));
}

TEST(Patience, WaitsBrieflyAfterAFailureAndLongerLater) {
  Patience patience(30s);
  const Instant start{1h};
  EXPECT_EQ(patience.allowance(1, start), 2s);
  patience.failed(1, 2s, start);
  EXPECT_EQ(patience.allowance(2, start), 20ms);
  patience.succeeded();
  EXPECT_EQ(patience.allowance(2, start), 2s);
  EXPECT_EQ(patience.allowance(1, start + 7s), 20ms);
  EXPECT_EQ(patience.allowance(1, start + 8s), 4s);
}

}  // namespace
}  // namespace prof
