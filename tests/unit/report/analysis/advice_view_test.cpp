#include "report/analysis/advice_view.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "report/steps/synthetic_job.h"

namespace prof {
namespace {

TEST(AdviceView, RanksALateRankIdleTimeAndExposedTransfers) {
  SyntheticJob job(4);
  for (int step = 0; step < 24; ++step) {
    for (const int rank : job.all()) {
      job.pause(rank, rank == 2 ? 22 : 2);
      job.compute(rank, "gemm", 10);
    }
    job.all_reduce(job.all());
  }
  std::vector<std::pair<std::string, double>> found;
  for (const Suggestion& each : view_advice(job.analyse(), {}).ranked)
    found.emplace_back(each.subject + ": " + each.advice.cause, each.saving_ns / 1e6);
  const auto saves = [](const char* what, double ms) {
    return testing::Pair(what, testing::DoubleNear(ms, 0.01 * ms));
  };
  EXPECT_THAT(found,
              testing::ElementsAre(
                  saves("waiting for rank 2: a late rank", 20), saves("idle time before launches: a late host", 2),
                  saves("allreduce of 1000000 bytes on 4 ranks: link latency", SyntheticJob::kTransferMs)));
}

}  // namespace
}  // namespace prof
