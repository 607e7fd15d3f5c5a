// step-cost [METRIC...]: makes 9 steps of 200 kernels, and prints how long that took. With metrics it collects them
// itself, as quickly as CUPTI allows: one Start and Stop for each step, and one evaluation at the end.

#include <cuda_runtime_api.h>

#include <cmath>
#include <cstdio>
#include <vector>

#include "../tests/gpu/kernels.h"
#include "base/clock.h"
#include "chips/counter_config.h"
#include "injection/cuda/api.h"

namespace prof {
namespace {

constexpr size_t kKernels = 200;
constexpr uint32_t kSteps = 9;
constexpr size_t kUnit = 16384;

void step(float* numbers) {
  for (size_t kernel = 1; kernel <= kKernels; ++kernel) launch_add(numbers, numbers, numbers, kernel * kUnit);
  if (cudaDeviceSynchronize() != cudaSuccess) throw std::runtime_error("a kernel failed");
}

std::vector<uint8_t> make_image(CUpti_RangeProfiler_Object* object, const CounterConfig& config) {
  auto names = c_strings(config.names());
  PROF_PARAMS(CUpti_RangeProfiler_GetCounterDataSize_Params, size);
  size.pRangeProfilerObject = object;
  size.pMetricNames = names.data();
  size.numMetrics = names.size();
  size.maxNumOfRanges = size.maxNumRangeTreeNodes = kKernels;
  PROF_CALL(cuptiRangeProfilerGetCounterDataSize, &size);
  std::vector<uint8_t> image(size.counterDataSize);
  PROF_PARAMS(CUpti_RangeProfiler_CounterDataImage_Initialize_Params, blank);
  blank.pRangeProfilerObject = object;
  blank.counterDataSize = image.size();
  blank.pCounterData = image.data();
  PROF_CALL(cuptiRangeProfilerCounterDataImageInitialize, &blank);
  return image;
}

void collect(float* numbers, const Chip::Names& metrics) {
  const CounterConfig config(chip_of(0), metrics, {});
  if (config.passes() != kSteps) throw std::runtime_error("the metrics take another number of passes on this GPU");
  PROF_PARAMS(CUpti_RangeProfiler_Enable_Params, enable);
  PROF_CALL(cuCtxGetCurrent, &enable.ctx);
  PROF_CALL(cuptiRangeProfilerEnable, &enable);
  auto image = make_image(enable.pRangeProfilerObject, config);

  PROF_PARAMS(CUpti_RangeProfiler_SetConfig_Params, plan);
  PROF_PARAMS(CUpti_RangeProfiler_Start_Params, start);
  PROF_PARAMS(CUpti_RangeProfiler_Stop_Params, stop);
  PROF_PARAMS(CUpti_RangeProfiler_DecodeData_Params, decode);
  plan.pRangeProfilerObject = start.pRangeProfilerObject = stop.pRangeProfilerObject = decode.pRangeProfilerObject =
      enable.pRangeProfilerObject;
  plan.configSize = config.image().size();
  plan.pConfig = config.image().data();
  plan.counterDataImageSize = image.size();
  plan.pCounterDataImage = image.data();
  plan.range = CUPTI_AutoRange;
  plan.replayMode = CUPTI_UserReplay;
  plan.maxRangesPerPass = kKernels;
  plan.numNestingLevels = plan.minNestingLevel = plan.targetNestingLevel = 1;
  PROF_CALL(cuptiRangeProfilerSetConfig, &plan);
  for (uint32_t pass = 0; pass < kSteps; ++pass) {
    PROF_CALL(cuptiRangeProfilerStart, &start);
    step(numbers);
    PROF_CALL(cuptiRangeProfilerStop, &stop);
  }
  PROF_CALL(cuptiRangeProfilerDecodeData, &decode);
  for (size_t range = 0; range < kKernels; ++range) {
    if (config.evaluate(image, range, true).size() != config.metrics().size())
      throw std::runtime_error("some metric has no value");
  }
}

}  // namespace
}  // namespace prof

int main(int argc, char** argv) try {
  using namespace prof;
  void* numbers = nullptr;
  if (cudaMalloc(&numbers, kKernels * kUnit * sizeof(float)) != cudaSuccess) throw std::runtime_error("no GPU");
  if (argc > 1) api();  // Under prof, CUPTI has been loaded by now too.
  const Instant start = Clock::now();
  if (argc > 1) collect(static_cast<float*>(numbers), {argv + 1, argv + argc});
  for (uint32_t i = 0; argc == 1 && i < kSteps; ++i) step(static_cast<float*>(numbers));
  std::printf("ms %.1f\n", 1000 * to_seconds(Clock::now() - start));
} catch (const std::exception& error) {
  std::fprintf(stderr, "step-cost: %s\n", error.what());
  return 1;
}
