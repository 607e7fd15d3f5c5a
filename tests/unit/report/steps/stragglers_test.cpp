#include "report/steps/stragglers.h"

#include <gmock/gmock.h>

#include <functional>
#include <random>

#include "report/steps/step_verdict.h"
#include "synthetic_job.h"

namespace prof {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

/// A job of 64 ranks: 4 stages of 16, each with 4 tensor groups of neighbours. A step takes about 215 ms.
struct Training {
  std::function<void(SyntheticJob&, int step)> before_step = [](SyntheticJob&, int) {};
  std::function<void(SyntheticJob&)> before_gradients = [](SyntheticJob&) {};
  std::function<double(int rank, const std::string& kernel)> factor = [](int, const std::string&) { return 1; };
  unsigned seed = 0;

  JobSteps run() const {
    std::mt19937 random(seed);
    SyntheticJob job(64);
    const auto pass = [&](int first, int direction, const std::string& suffix, double milliseconds) {
      for (int microbatch = 0; microbatch < 4; ++microbatch) {
        for (int base = first; base >= 0 && base < 64; base += direction) {
          for (int rank = base; rank < base + 16; ++rank) {
            for (const std::string kernel : {"attention", "mlp", "norm"}) {
              const double jitter = 1 + static_cast<double>(random() % 100) / 2000;
              job.compute(rank, kernel + suffix, milliseconds / 3 * jitter * factor(rank, kernel));
            }
            if (rank % 4 == 3) job.all_reduce({rank - 3, rank - 2, rank - 1, rank});
          }
          for (int rank = base; rank < base + 16 && base != 48 - first; ++rank) job.send(rank, rank + direction);
        }
      }
    };
    for (int step = 0; step < 7; ++step) {
      before_step(job, step);
      pass(0, 16, "", 10);
      pass(48, -16, "_backward", 20);
      before_gradients(job);
      for (int rank = 0; rank < 64; rank += rank % 16 == 3 ? 13 : 1)
        job.all_reduce({rank, rank + 4, rank + 8, rank + 12});
      job.all_reduce(job.all());
    }
    return job.analyse();
  }
};

/// A job in which `work` fills each rank's step, and an all-reduce ends it.
SyntheticJob data_parallel(int ranks, const std::function<void(SyntheticJob&, int rank, int step)>& work) {
  SyntheticJob job(ranks);
  for (int step = 0; step < 24; ++step) {
    for (int rank = 0; rank < ranks; ++rank) work(job, rank, step);
    job.all_reduce(job.all());
  }
  return job;
}

SyntheticJob with_late_host() {
  return data_parallel(4, [](SyntheticJob& job, int rank, int) {
    job.pause(rank, rank == 2 ? 20 : 0);
    job.compute(rank, "gemm", 10);
  });
}

std::vector<std::string> accused_in(const JobSteps& job) {
  std::vector<std::string> all;
  all.reserve(job.stragglers.findings.size());
  for (const StepFinding& finding : job.stragglers.findings)
    all.push_back(rank_list(rank_numbers(job, finding.ranks)) + ": " + kind_of(finding.comparison.cause));
  return all;
}

void expect_cost_to_be_real(const JobSteps& job) {
  static const double even_ns = Training().run().step_ns;
  EXPECT_NEAR(job.stragglers.findings.at(0).cost_ns / (job.step_ns - even_ns), 1, 0.2);
}

TEST(Stragglers, AnEvenPipelineAccusesNobodyDespiteItsBubbles) {
  for (const unsigned seed : {1U, 2U}) {
    const JobSteps job = Training{.seed = seed}.run();
    EXPECT_THAT(verdict_on(job), ElementsAre(StartsWith("Verdict: no rank holds")));
    EXPECT_GT(job.ranks[0].typical(&StepTimes::waiting), 80e6);
  }
}

TEST(Stragglers, TurnsThatAreLongerThanAStepAreNotGivenAsAShareOfIt) {
  auto ranks = data_parallel(4, [](SyntheticJob& job, int rank, int) { job.compute(rank, "gemm", 1); }).analyse().ranks;
  for (RankSteps& rank : ranks) rank.owner.device_uuid = rank.owner.process.host = "one";
  EXPECT_THAT(verdict_on(join_ranks(ranks))[0], testing::HasSubstr("more than 10.00 ms, but turns on a shared GPU"));
}

TEST(Stragglers, WaitingIsFollowedToALateHost) {
  const JobSteps job = Training{.before_step = [](SyntheticJob& each, int) { each.pause(37, 100); }}.run();
  ASSERT_THAT(accused_in(job), ElementsAre("rank 37: late host"));
  expect_cost_to_be_real(job);
  EXPECT_GT(job.stragglers.findings[0].passed_on, 0.5);
  EXPECT_THAT(verdict_on(job)[0], StartsWith("Verdict: rank 37 holds"));
}

TEST(Stragglers, ADelayWithinABubbleCostsNothing) {
  EXPECT_THAT(accused_in(Training{.before_step = [](SyntheticJob& job, int) { job.pause(50, 25); }}.run()), IsEmpty());
  // The rank's data group waits for it here, but the first stage ends later still.
  EXPECT_THAT(accused_in(Training{.before_gradients = [](SyntheticJob& job) { job.pause(50, 25); }}.run()), IsEmpty());
}

TEST(Stragglers, MoreWorkIsToldFromASlowerGpu) {
  const JobSteps extra = Training{.before_step = [](SyntheticJob& job, int) { job.compute(5, "extra", 40); }}.run();
  ASSERT_THAT(accused_in(extra), ElementsAre("rank 5: more work"));
  expect_cost_to_be_real(extra);

  const auto attention = [](int rank, const std::string& kernel) {
    return rank == 21 && kernel == "attention" ? 2 : 1;
  };
  EXPECT_THAT(accused_in(Training{.factor = attention}.run()), ElementsAre("rank 21: more work"));

  const JobSteps slow = Training{.factor = [](int rank, const std::string&) { return rank == 21 ? 1.5 : 1; }}.run();
  ASSERT_THAT(accused_in(slow), ElementsAre("rank 21: slower"));
  expect_cost_to_be_real(slow);
}

TEST(Stragglers, ASlowGpuIsFoundWithinAHeavyStage) {
  const auto heavy = [](int rank, const std::string&) { return rank >= 48 ? 1.4 : 1; };
  EXPECT_THAT(accused_in(Training{.factor = heavy}.run()), ElementsAre("ranks 48-63: more work"));
  const auto both = [&](int rank, const std::string& kernel) { return heavy(rank, kernel) * (rank == 55 ? 1.5 : 1); };
  EXPECT_EQ(accused_in(Training{.factor = both}.run()).at(0), "rank 55: slower");
}

TEST(Stragglers, InstructionCountsDecideBetweenMoreWorkAndASlowerGpu) {
  for (const double instructions : {1.0, 1.5}) {
    auto ranks = data_parallel(2, [](SyntheticJob& job, int rank, int) { job.compute(rank, "gemm", 10 + 5 * rank); })
                     .analyse()
                     .ranks;
    ranks[0].instructions_per_step = 1e9;
    ranks[1].instructions_per_step = instructions * 1e9;
    EXPECT_THAT(accused_in(join_ranks(ranks)), ElementsAre(instructions > 1 ? "rank 1: more work" : "rank 1: slower"));
  }
}

TEST(Stragglers, UnevenBatchesAccuseNoOneRank) {
  std::mt19937 random(1);
  const JobSteps job = data_parallel(32, [&](SyntheticJob& each, int rank, int) {
                         each.compute(rank, "attention", static_cast<double>(50 + random() % 50));
                       }).analyse();
  EXPECT_THAT(accused_in(job), IsEmpty());
  EXPECT_THAT(verdict_on(job)[0], HasSubstr("the work is uneven"));
}

TEST(Stragglers, AHostThatStallsNowAndThenIsNamed) {
  const JobSteps job = data_parallel(4, [](SyntheticJob& each, int rank, int step) {
                         each.pause(rank, rank == 1 && step % 5 == 4 ? 50 : 0);
                         each.compute(rank, "gemm", 10);
                       }).analyse();
  EXPECT_THAT(accused_in(job), ElementsAre("rank 1: late host"));
  EXPECT_THAT(verdict_on(job)[0], HasSubstr("in 4 of 20 steps"));
}

TEST(Stragglers, AWaitOnTheCpuIsPointedOutButAccusesNobody) {
  const JobSteps job = data_parallel(4, [](SyntheticJob& each, int rank, int) {
                         each.compute(rank, "gemm", rank == 3 ? 20 : 10);
                         each.pause(rank, rank == 3 ? 0 : 10);
                       }).analyse();
  EXPECT_THAT(verdict_on(job), ElementsAre(StartsWith("Verdict: no rank"), StartsWith("But rank 3 computes")));
}

TEST(Stragglers, ARankIsJudgedEvenIfNoStepRepeats) {
  std::mt19937 random(1);
  SyntheticJob job(4);
  for (int round = 0; round < 400; ++round) {
    const std::string kernel = std::to_string(random());
    for (const int rank : job.all()) {
      job.pause(rank, rank == 3 ? 5 : 0);
      job.compute(rank, kernel, 5).stream = 0;
    }
    job.all_reduce(job.all());
    for (const int rank : job.all()) job.timeline(rank).events.back().stream = static_cast<uint32_t>(round);
  }
  const JobSteps steps = job.analyse();
  EXPECT_FALSE(steps.has_step);
  EXPECT_THAT(verdict_on(steps)[0], testing::ContainsRegex("^Verdict: rank 3 .* (49|50)% of the time"));
}

TEST(Stragglers, ADamagedTraceStillAddsUp) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    std::mt19937_64 random(seed);
    SyntheticJob job = with_late_host();
    for (GpuTimeline& timeline : job.timelines) {
      if (random() % 4 == 0) timeline.events.resize(random() % 6);
      for (PeerLink& link : timeline.links) {
        if (random() % 50 == 0) link = {random() % 2, random() % 3 - 1, static_cast<uint32_t>(random() % 4)};
      }
      for (GpuEvent& event : timeline.events) {
        if (random() % (seed + 1) > 0) continue;
        event.start_ns = static_cast<int64_t>(random() >> (2 + random() % 62));
        event.end_ns = event.start_ns + static_cast<int64_t>(random() >> (14 + random() % 50));
        event.stream = static_cast<uint32_t>(random() % 2);
      }
    }
    const JobSteps steps = job.analyse();
    EXPECT_THAT(verdict_on(steps).at(0), StartsWith("Verdict: ")) << seed;
    for (const RankSteps& rank : steps.ranks) {
      for (const StepTimes& step : rank.steps) EXPECT_DOUBLE_EQ(step.own() + step.exposed, step.duration) << seed;
    }
  }
}

TEST(Meetings, BandwidthLeavesOutTheWaiting) {
  const JobSteps job = with_late_host().analyse();
  EXPECT_NEAR(job.works.at(0).bus_bytes_a_second.value_or(0), 1.5e6 / 100e-6, 1e7);
  EXPECT_EQ(job.ranks[0].typical(&StepTimes::waiting), 20e6);
  EXPECT_EQ(job.ranks[2].typical(&StepTimes::waiting), 0);
}

TEST(Meetings, WindowsAndClocksMayDiffer) {
  SyntheticJob job = with_late_host();
  job.timeline(1).events.erase(job.timeline(1).events.begin(), job.timeline(1).events.begin() + 7);
  job.timeline(0).owner.run = "another";
  for (GpuEvent& event : job.timeline(0).events) {
    for (int64_t* time : {&event.start_ns, &event.end_ns, &event.launched_ns}) *time += 777000000;
  }
  EXPECT_THAT(accused_in(job.analyse()), ElementsAre("rank 2: late host"));
}

TEST(Meetings, ARankThatIsNotTracedIsNotCleared) {
  SyntheticJob job(4);
  for (int step = 0; step < 20; ++step) {
    for (const int rank : job.all()) job.compute(rank, "gemm", rank == 3 ? 20 : 10);
    job.all_reduce(job.all());
  }
  job.timelines.pop_back();
  const JobSteps steps = job.analyse();
  EXPECT_THAT(verdict_on(steps)[0], HasSubstr("none of the 3 traced ranks"));
  EXPECT_EQ(steps.ranks[0].typical(&StepTimes::waiting), std::nullopt);
}

TEST(Meetings, OneCollectiveClearsNobody) {
  SyntheticJob job(2);
  for (const int rank : job.all()) job.compute(rank, "first", 1);
  job.all_reduce(job.all());
  for (const int rank : job.all()) job.compute(rank, "gemm", rank == 1 ? 20 : 10);
  job.all_reduce(job.all());
  for (const int rank : job.all()) job.compute(rank, "last", 1);
  EXPECT_THAT(verdict_on(job.analyse())[0], HasSubstr("too few collectives"));
}

TEST(Meetings, GroupsThatLookAlikeAreNotGuessed) {
  SyntheticJob job(4);
  for (int step = 0; step < 20; ++step) {
    for (const int rank : job.all()) job.compute(rank, "gemm", rank == 0 ? 20 : 10);
    job.all_reduce({0, 1});
    job.all_reduce({2, 3});
  }
  for (GpuTimeline& timeline : job.timelines) {
    for (GpuEvent& event : timeline.events) event.link_count = 0;
  }
  const JobSteps steps = job.analyse();
  EXPECT_THAT(verdict_on(steps)[0], HasSubstr("cannot be matched"));
  EXPECT_EQ(steps.ranks[1].typical(&StepTimes::waiting), std::nullopt);
}

}  // namespace
}  // namespace prof
