#include "metrics/roofline.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <utility>

#include "metrics/variation.h"

namespace prof {
namespace {

/// Each chip has some of these counters, and none that count the same operations twice.
constexpr std::pair<const char*, const char*> kTensorCounters[] = {
    {"FP64", "fp64"},
    {"TF32", "tf32_dst_fp32"},
    {"BF16", "bf16_dst_fp32"},
    {"FP16", "fp16"},
    {"FP16", "fp16_dst_fp16"},
    {"FP16", "fp16_dst_fp32"},
    {"FP16", "fp16_bf16_tf32_dst_fp32"},
    {"FP8", "fp8"},
    {"FP8", "fp8_dst_fp16"},
    {"FP8", "fp8_dst_fp32"},
    {"FP8 or narrower", "fp4_fp6_fp8_dst_fp16"},
    {"FP8 or narrower", "fp4_fp6_fp8_dst_fp32"},
    {"FP4", "fp4_dst_fp32"},
    {"INT8", "int8"},
};

}  // namespace

std::string TensorWork::describe_rate() const {
  const double tera = flop_per_second / 1e12;
  return fmt::format("{:.{}f} {} of {}", tera, tera < 10 ? 2 : 0, type == "INT8" ? "TOP/s" : "TFLOP/s", type);
}

std::optional<double> tensor_pipe_pct(const Result& result) {
  // Ada has both counters, and its SM throughput goes by the second version.
  const auto second = result.number("sm__pipe_tensor_cycles_active_v2.avg.pct_of_peak_sustained_elapsed");
  return second ? second : result.number("sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed");
}

std::optional<TensorWork> tensor_work_of(const Result& result) {
  const double duration_ns = result.number(kDurationMetric).value_or(0);
  const double busy_pct = tensor_pipe_pct(result).value_or(0);
  if (duration_ns <= 0 || busy_pct <= 0 || result.time_sliced || !has_comparable_counters(result)) return std::nullopt;
  std::map<std::string, double> by_type;
  double flop = 0;
  for (const auto& [type, counter] : kTensorCounters) {
    const double count = result.number(fmt::format("sm__ops_path_tensor_src_{}.sum", counter)).value_or(0);
    by_type[type] += count;
    flop += count;
  }
  if (!(flop > 0)) return std::nullopt;
  const auto most = std::ranges::max_element(by_type, {}, [](const auto& entry) { return entry.second; });
  return TensorWork{most->first, 1e9 * flop / duration_ns, busy_pct / 100, flop};
}

std::vector<RooflinePoint> roofline_points(const Result& result) {
  const auto number = [&](const std::string& name) { return result.number(name).value_or(0); };
  const double bandwidth = number("derived__dram_peak_bytes_per_second");
  std::vector<RooflinePoint> points;
  if (!has_comparable_counters(result)) return points;
  if (const auto work = tensor_work_of(result); work && result.number("dram__bytes.sum")) {
    points.push_back({work->type + " tensor", work->flop_per_second, work->flop_per_second / work->share_of_peak,
                      work->flop / std::max(number("dram__bytes.sum"), 1.0), bandwidth});
  }
  for (const auto& [name, ending] : {std::pair{"FP32", "single"}, {"FP64", "double"}}) {
    const std::string stem = std::string("derived__flop_") + ending;
    points.push_back({name, number(stem + "_per_second"), number(stem + "_peak_per_second"),
                      number(stem + "_per_dram_byte"), bandwidth});
  }
  std::erase_if(points, [](const RooflinePoint& point) {
    return !(point.rate > 0 && point.peak > 0 && point.intensity > 0 && point.bandwidth > 0);
  });
  std::ranges::stable_sort(points, std::greater(), [](const RooflinePoint& point) { return point.rate / point.peak; });
  return points;
}

}  // namespace prof
