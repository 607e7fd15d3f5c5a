#include "report/fit/rate_fit.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <random>

namespace prof {
namespace {

using ::testing::HasSubstr;

TEST(LeastSquares, MeetsTheConditionsOfANonNegativeOptimum) {
  constexpr size_t kUnknowns = 12;
  std::mt19937 random(1);  // NOLINT(cert-msc51-cpp, cert-msc32-c)
  std::uniform_real_distribution<double> uniform(-1, 1);
  size_t held = 0;
  for (int trial = 0; trial < 20; ++trial) {
    NormalMatrix matrix;
    matrix.resize(kUnknowns);
    std::vector<double> moments(kUnknowns);
    for (int sample = 0; sample < 16; ++sample) {
      Terms row;
      const double value = uniform(random);
      for (size_t i = 0; i < kUnknowns; ++i) moments[i] += value * row.emplace_back(i, uniform(random)).second;
      matrix.add_row(row);
    }
    const std::vector<double> x = LeastSquares(matrix).solve_non_negative(moments).value();
    for (size_t i = 0; i < kUnknowns; ++i) {
      double slope = -moments[i];
      for (size_t j = 0; j < kUnknowns; ++j) slope += matrix.at(i, j) * x[j];
      EXPECT_GE(x[i], 0);
      EXPECT_GT(x[i] > 0 ? -std::abs(slope) : slope, -1e-6);
      if (x[i] == 0) ++held;
    }
  }
  EXPECT_GT(held, 50U);
}

TEST(LeastSquares, GivesNothingWhereItFindsNoOptimum) {
  NormalMatrix matrix;
  matrix.resize(2);
  matrix.add_row({{0, 1}, {1, 0.5}});
  matrix.add_row({{1, 1}});
  EXPECT_EQ(LeastSquares(matrix).solve_non_negative(std::vector{1.0, std::nan("")}), std::nullopt);
}

struct Planted {
  int64_t start_ns = 0;
  int64_t end_ns = 0;
  double rate = 0;
};

/// Samples a step that repeats, and returns the estimates of its launches.
std::vector<Estimate> fit_planted(const std::vector<Planted>& step, int64_t step_ns, double noise = 0) {
  constexpr int64_t kIntervalNs = 200000;
  std::mt19937 random(2);  // NOLINT(cert-msc51-cpp, cert-msc32-c)
  RateFit fit({100.0}, kIntervalNs);
  for (int64_t start_ns = 0; start_ns < 2000 * kIntervalNs; start_ns += kIntervalNs) {
    const int64_t end_ns = start_ns + kIntervalNs;
    std::vector<RateFit::Launch> launches;
    double value = noise * std::normal_distribution<double>()(random);
    for (int64_t lap_ns = start_ns - start_ns % step_ns; lap_ns < end_ns; lap_ns += step_ns) {
      for (size_t piece = 0; piece < step.size(); ++piece) {
        const RateFit::Launch launch{piece, lap_ns + step[piece].start_ns, lap_ns + step[piece].end_ns};
        const int64_t overlap_ns = std::min(launch.end_ns, end_ns) - std::max(launch.start_ns, start_ns);
        if (overlap_ns <= 0) continue;
        launches.push_back(launch);
        value += step[piece].rate * static_cast<double>(overlap_ns) / kIntervalNs;
      }
    }
    fit.add(start_ns, end_ns, std::span(&value, 1), launches);
  }
  std::vector<Estimate> estimates;
  for (const std::vector<Estimate>& each : fit.solve(step.size() + 1).estimates) estimates.push_back(each.at(0));
  return estimates;
}

TEST(RateFit, TellsShortAndOverlappingLaunchesApart) {
  const std::vector<Planted> step{{0, 665000, 70}, {665000, 708000, 90}, {708000, 751000, 0}, {100000, 449000, 20}};
  const std::vector<Estimate> estimates = fit_planted(step, 777700, 2);
  for (size_t piece = 0; piece < step.size(); ++piece) {
    EXPECT_NEAR(estimates[piece].value.value_or(-1), step[piece].rate, std::min(estimates[piece].error, 3.0)) << piece;
  }
  EXPECT_EQ(estimates.back().reason, "no sample covers it");
}

TEST(RateFit, GivesNoValuesForLaunchesThatAlwaysRunTogether) {
  const auto estimates = fit_planted({{0, 300000, 30}, {0, 300000, 50}, {300000, 500000, 10}}, 517300);
  EXPECT_FALSE(estimates[0].value || estimates[1].value);
  EXPECT_THAT(estimates[0].reason, HasSubstr("cannot tell it from"));
  EXPECT_NEAR(estimates[2].value.value_or(-1), 10, 0.1);
}

TEST(RateFit, GivesNoValuesWhereTheSamplesAlwaysCutTheStepAlike) {
  const auto estimates = fit_planted({{0, 100000, 30}, {100000, 200000, 50}}, 200000);
  EXPECT_FALSE(estimates[0].value || estimates[1].value);
}

TEST(RateFit, GivesNoValueForALaunchAsShortAsTheClocksError) {
  const auto estimates = fit_planted({{0, 300000, 80}, {300000, 302000, 50}}, 317300);
  EXPECT_THAT(estimates[1].reason, HasSubstr("too short"));
  EXPECT_NEAR(estimates[0].value.value_or(-1), 80, 0.1);
}

}  // namespace
}  // namespace prof
