#include "report/steps/step_plan.h"

#include <gmock/gmock.h>

#include <random>
#include <set>

#include "report/steps/step_verdict.h"
#include "synthetic_job.h"

namespace prof {
namespace {

/// Each character is a kernel of 1 ms on rank 0.
void launch_letters(SyntheticJob& job, int times, const std::string& kernels) {
  while (times-- > 0) {
    for (const char kernel : kernels) job.compute(0, std::string(1, kernel), 1);
  }
}

std::set<int64_t> step_lengths_ms(const StepPlan& plan) {
  std::set<int64_t> lengths;
  for (const StepSpan& step : plan.steps) lengths.insert((step.end_ns - step.start_ns) / 1000000);
  return lengths;
}

TEST(StepPlan, LeavesOutStartUpAndEvaluation) {
  SyntheticJob job(1);
  launch_letters(job, 9, "xy");
  launch_letters(job, 3, "eabababo");
  launch_letters(job, 1, "vvw");
  launch_letters(job, 3, "eabababo");
  const StepPlan plan = find_steps(job.timeline(0));
  EXPECT_THAT(step_lengths_ms(plan), testing::ElementsAre(8));
  ASSERT_EQ(plan.steps.size(), 4);
  EXPECT_EQ(plan.steps[0].start_ns, job.timeline(0).events[18].start_ns);
  EXPECT_EQ(plan.steps[2].lap, 3);
}

TEST(StepPlan, AStepThatSpansAPauseCanBeDropped) {
  SyntheticJob job(1);
  launch_letters(job, 3, "eabo");
  job.pause(0, 4);
  launch_letters(job, 3, "eabo");
  StepPlan plan = find_steps(job.timeline(0));
  ASSERT_EQ(plan.steps.size(), 5);
  drop_paused_steps(plan);
  EXPECT_EQ(plan.steps.size(), 4);
  EXPECT_THAT(step_lengths_ms(plan), testing::ElementsAre(4));
}

TEST(StepPlan, GradientAccumulationIsOneStep) {
  SyntheticJob job(1);
  for (int step = 0; step < 4; ++step) {
    launch_letters(job, 30, "fgb");
    launch_letters(job, 1, "o");
  }
  EXPECT_THAT(step_lengths_ms(find_steps(job.timeline(0))), testing::ElementsAre(91));
}

TEST(StepPlan, EachEventOfASteadyStepHasItsPlaceAndWork) {
  SyntheticJob job(1);
  launch_letters(job, 5, "agbcdefhijgk");
  const StepPlan plan = find_steps(job.timeline(0));
  std::vector<std::vector<std::pair<uint32_t, uint32_t>>> seen(plan.steps.size());
  for_each_in_steps(job.timeline(0), plan,
                    [&](const GpuEvent& event, size_t step) { seen[step].emplace_back(event.place, event.work); });
  ASSERT_EQ(seen.size(), 4);
  EXPECT_THAT(seen, testing::Each(seen[0]));
  ASSERT_EQ(seen[0].size(), plan.places);
  EXPECT_NE(seen[0][1].second, seen[0][10].second);
}

TEST(StepPlan, FallsBackOnNamesAndThenOnCollectives) {
  for (const Likeness expected : {Likeness::kNames, Likeness::kCollectives}) {
    SyntheticJob job(1);
    for (int step = 0; step < 20; ++step) {
      const std::string size = std::to_string(step);
      job.compute(0, "embed", 1, size);
      job.compute(0, expected == Likeness::kNames ? "gemm" : "gemm" + size, 1, size);
      job.all_reduce({0});
    }
    const StepPlan plan = find_steps(job.timeline(0));
    EXPECT_EQ(plan.likeness, expected);
    EXPECT_THAT(step_lengths_ms(plan), testing::ElementsAre(2));
  }
}

TEST(StepPlan, AGraphThatCudaSpreadsOverStreamsHasWholeSteps) {
  SyntheticJob job(1);
  for (int step = 0; step < 6; ++step) {
    launch_letters(job, 1, "abcdefghij");
    for (uint32_t stream = 1; stream <= 3; ++stream) {
      job.all_reduce({0});
      job.timeline(0).events.back().stream = stream;
      for (const char* kernel : {"k", "l", "m", "n"}) job.compute(0, kernel, 1).stream = stream;
    }
  }
  const StepPlan plan = find_steps(job.timeline(0));
  EXPECT_THAT(step_lengths_ms(plan), testing::ElementsAre(22));
  EXPECT_EQ(plan.steps.size(), 5);
}

TEST(StepPlan, StepsThatVaryGetTheirMeanInARemark) {
  SyntheticJob job(1);
  for (int step = 0; step < 31; ++step) {
    launch_letters(job, 1, "abcdefghij");
    job.pause(0, step % 3 == 0 ? 30 : 0);
  }
  EXPECT_THAT(remarks_on(job.analyse()),
              testing::ElementsAre(testing::StartsWith("The steps vary: their mean is 19.")));
}

TEST(StepPlan, ChanceRepeatsAreNoStep) {
  std::mt19937 random(1);
  SyntheticJob job(1);
  for (int launch = 0; launch < 5000; ++launch) job.compute(0, std::to_string(random() % 3), 1);
  EXPECT_EQ(find_steps(job.timeline(0)).likeness, Likeness::kNoStep);
}

TEST(TimeSlices, ShowInManyKernelsAndUnevenWorkInOne) {
  for (const bool is_sliced : {true, false}) {
    SyntheticJob job(1);
    for (int launch = 0; launch < 300; ++launch) {
      const bool is_long = launch % (is_sliced ? 7 : 30) == 0;
      job.compute(0, std::to_string(launch % 10), is_long ? 2.3 : 0.1);
    }
    EXPECT_EQ(is_time_sliced(job.timeline(0), find_steps(job.timeline(0))), is_sliced);
  }
}

TEST(Breakdown, SplitsAStepAndMeasuresOverlap) {
  SyntheticJob job(1);
  for (int step = 0; step < 6; ++step) {
    job.compute(0, "first", 2);
    job.pause(0, 3);
    job.compute(0, "queued", 2).launched_ns -= 100000000;
    job.pause(0, 5);
    job.compute(0, "gemm", step % 2 == 0 ? 4 : 6);
    job.pause(0, step % 2 == 0 ? 3 : 1);
    job.all_reduce({0});
    GpuEvent& collective = job.timeline(0).events.back();
    collective.stream = 1;
    collective.start_ns -= step % 2 == 0 ? 3000000 : 7000000;
  }
  const JobSteps steps = job.analyse();
  const auto overlapped = std::ranges::max_element(steps.ranks.at(0).steps, {}, &StepTimes::communication);
  EXPECT_EQ(overlapped->duration, 19.1e6);
  EXPECT_EQ(overlapped->compute, 10e6);
  EXPECT_EQ(overlapped->communication, 7.1e6);
  EXPECT_EQ(overlapped->exposed, 1.1e6);
  EXPECT_EQ(overlapped->idle, 8e6);
  EXPECT_EQ(overlapped->idle_for_host, 5e6);
  const auto gemm = std::ranges::find(steps.works, "gemm", [](const WorkRow& row) { return row.name->name; });
  ASSERT_NE(gemm, steps.works.end());
  EXPECT_EQ(gemm->overlap.value_or(WorkRow::Overlap()).alone, 4e6);
  EXPECT_EQ(gemm->overlap.value_or(WorkRow::Overlap()).beside, 6e6);
}

}  // namespace
}  // namespace prof
