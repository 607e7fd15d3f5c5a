#include "metrics/rules.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "metrics/roofline.h"
#include "metrics/statistics.h"
#include "metrics/variation.h"

namespace prof {
namespace {

using testing::HasSubstr;
using testing::Not;

constexpr const char* kNvjet = "nvjet_sm90_tst_256x128_64x4_1x2_h_bz_coopA_TNT";
constexpr const char* kFlashAttention =
    "void pytorch_flash::flash_fwd_kernel<Traits<128, cutlass::bfloat16_t>>(Params)";
constexpr const char* kTensorPipe = "sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed";

/// Returns a launch of 100 us on Hopper, of ten waves, whose registers allow an eighth of the warps.
Result kernel_at(const std::string& name, double sm_pct, double memory_pct, double dram_pct) {
  return {.device = {.compute_capability = "9.0"},
          .launch = {.kernel = {name, name, name}},
          .status = Status::kComplete,
          .metrics = {{"gpu__time_duration.sum", "ns", 1e5},
                      {"sm__throughput.avg.pct_of_peak_sustained_elapsed", "%", sm_pct},
                      {"gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed", "%", memory_pct},
                      {"gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed", "%", dram_pct},
                      {"lts__throughput.avg.pct_of_peak_sustained_elapsed", "%", dram_pct},
                      {"sm__maximum_warps_per_active_cycle_pct", "%", 12.5},
                      {"launch__waves_per_multiprocessor", "", 10.0},
                      {"launch__occupancy_limit_registers", "", 2.0},
                      {"launch__occupancy_limit_blocks", "", 32.0},
                      {"launch__registers_per_thread", "", 255.0}}};
}

/// Adds 80 GFLOP of BF16, and 40 MB of traffic with a DRAM of 3 TB/s.
Result with_tensor_work(Result result, double pipe_pct) {
  result.metrics.insert(result.metrics.end(),
                        {{kTensorPipe, "%", pipe_pct},
                         {"sm__ops_path_tensor_op_hgmma_src_bf16_dst_fp32_sparsity_off.sum", "", 8e10},
                         {"dram__bytes.sum", "byte", 4e7},
                         {"derived__dram_peak_bytes_per_second", "byte/s", 3e12}});
  return result;
}

Advice main_advice_on(const Result& result) {
  const std::vector<Advice> all = advise(result, std::nullopt, {});
  return main_advice(all) != nullptr ? *main_advice(all) : Advice();
}

std::string all_advice_on(const Result& result) {
  std::string text;
  for (const Advice& advice : advise(result, std::nullopt, {})) text += advice.rule + ": " + advice.text() + "\n";
  return text;
}

TEST(Rules, AMatrixProductNearThePeakIsLeftAlone) {
  const Advice advice = main_advice_on(with_tensor_work(kernel_at(kNvjet, 88, 60, 15), 88));
  EXPECT_EQ(describe_limit(advice), "tensor cores, near peak");
  EXPECT_EQ(advice.kind, Advice::Kind::kFact);
  EXPECT_THAT(advice.evidence, HasSubstr("800 TFLOP/s of BF16, which is 88% of their peak"));
  EXPECT_FALSE(advice.saving);
}

TEST(Rules, AReportWithoutTheTensorPipeGoesByTheName) {
  const Advice advice = main_advice_on(kernel_at(kNvjet, 88, 60, 15));
  EXPECT_EQ(describe_limit(advice), "tensor cores, near peak");
  EXPECT_THAT(advice.evidence, HasSubstr("By its name"));
}

TEST(Rules, EachKindOfKernelGetsItsOwnLimit) {
  const std::string copy = "void at::native::elementwise_kernel<128, 4, at::native::direct_copy_kernel_cuda()>(int)";
  const std::tuple<Result, const char*> cases[] = {
      {kernel_at(copy, 75, 30, 30), "index arithmetic"},
      {kernel_at(copy, 20, 90, 90), "DRAM bandwidth, near peak"},
      {kernel_at(kNvjet, 10, 85, 85), "DRAM bandwidth, near peak"},
      {kernel_at(kNvjet, 45, 48, 12), "small matrices"},
      {kernel_at("void cutlass::Kernel2<cutlass_75_tensorop_bf16_s1688gemm_bf16_256x128_tn_align1>(T)", 30, 70, 5),
       "unaligned matrices"},
      {kernel_at("ampere_sgemm_128x64_tn", 85, 50, 5), "FP32 without tensor cores"},
      {kernel_at("void elementwise_kernel<float>(T1 *)", 70, 50, 5), "arithmetic"},
      {kernel_at("my_gemm(float *)", 70, 50, 5), "arithmetic"},
      {with_tensor_work(kernel_at("triton_mm", 85, 50, 5), 85), "tensor cores, near peak"},
      {kernel_at("my_stencil(float *)", 30, 30, 30), "low occupancy"}};
  for (const auto& [result, limit] : cases) EXPECT_EQ(describe_limit(main_advice_on(result)), limit);
  EXPECT_THAT(all_advice_on(kernel_at(copy, 75, 30, 30)), Not(HasSubstr("tensor cores")));
}

TEST(Rules, AttentionIsNotToldToRaiseItsOccupancy) {
  Result result = with_tensor_work(kernel_at(kFlashAttention, 39, 35, 5), 39);
  EXPECT_THAT(all_advice_on(result), Not(HasSubstr("Occupancy")));
  EXPECT_EQ(main_advice_on(result).cause, "an older attention kernel");
  EXPECT_DOUBLE_EQ(main_advice_on(result).saving.value_or(0), 1 - 39.0 / 70);
  result.device.compute_capability = "8.0";
  EXPECT_EQ(main_advice_on(result).cause, "attention's shape");
}

TEST(Rules, HalfPrecisionArithmeticIsNotTakenForAMatrixProduct) {
  Result result = kernel_at("halves", 90, 5, 5);
  result.metrics.push_back({kTensorPipe, "%", 75.0});
  EXPECT_EQ(main_advice_on(result).cause, "arithmetic");
}

TEST(Rules, AShortKernelIsLimitedByItsLaunch) {
  Result result = kernel_at("small", 2, 3, 1);
  result.find(kDurationMetric)->value = 2000.0;
  EXPECT_EQ(main_advice_on(result).cause, "launch overhead");
}

TEST(Roofline, HasTheTensorCores) {
  Result result = with_tensor_work(kernel_at(kNvjet, 80, 60, 15), 80);
  // This counts the same operations again.
  result.metrics.push_back({"sm__ops_path_tensor_src_bf16_dst_fp32.sum", "", 8e10});
  const std::vector<RooflinePoint> points = roofline_points(result);
  ASSERT_EQ(points.size(), 1);
  EXPECT_EQ(points[0].name, "BF16 tensor");
  EXPECT_DOUBLE_EQ(points[0].rate, 8e14);
  EXPECT_DOUBLE_EQ(points[0].peak, 1e15);
  EXPECT_DOUBLE_EQ(points[0].intensity, 2000);
}

TEST(Roofline, ATimeSlicedKernelHasNoRates) {
  Result result = with_tensor_work(kernel_at(kNvjet, 80, 60, 15), 80);
  result.metrics.push_back({"derived__flop_single_per_second", "flop/s", 1e12});
  result.time_sliced = true;
  withhold_unsound(result);
  EXPECT_FALSE(tensor_work_of(result));
  EXPECT_FALSE(result.number("derived__flop_single_per_second"));
}

CollectiveTiming collective(const char* operation, uint64_t bytes, int ranks, double waiting_ns = 0) {
  return {Traffic{.operation = operation, .ranks = ranks, .bytes = bytes}, 1e5, false, false, waiting_ns};
}

std::vector<Advice> advise_nccl(const CollectiveTiming& timing) {
  const Result result{.launch = {.kernel = {"", "", "ncclDevKernel_AllReduce"}, .grid = {32}},
                      .metrics = {{"launch__sm_count", "", 132.0}}};
  return advise(result, timing, {});
}

TEST(Rules, ACollectiveIsJudgedByItsWaitingAndSize) {
  const std::pair<CollectiveTiming, const char*> cases[] = {
      {collective("allreduce", 4096, 8), "link latency"},
      {collective("allreduce", 4096, 8, 4e6), "waiting for other ranks"},
      {collective("allreduce", 8 << 20, 8), "link latency and bandwidth"},
      {collective("allreduce", 64 << 20, 1024), "link bandwidth"},
      {collective("allgather", 64 << 20, 1024), "link latency"}};
  for (const auto& [timing, limit] : cases) EXPECT_EQ(main_advice(advise_nccl(timing))->cause, limit);
  EXPECT_EQ(advise_nccl(cases[1].first).front().saving, 40);
  EXPECT_THAT(advise_nccl(cases[0].first).back().evidence,
              HasSubstr("32 channels, so it takes up to 32 of the 132 SMs"));
}

TEST(Statistics, OutliersDoNotWidenTheNoiseOfAMedian) {
  std::vector<double> values(100);
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<double>(i);
  EXPECT_NEAR(noise_of_median(values), 0.15 * 99, 1e-9);
  values.back() = 1e9;
  EXPECT_NEAR(noise_of_median(values), 0.15 * 99, 1e-9);
  EXPECT_EQ(noise_of_median({1, 2, 7}), 5);
}

}  // namespace
}  // namespace prof
