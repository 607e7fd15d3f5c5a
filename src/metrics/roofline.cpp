#include "metrics/roofline.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <span>
#include <tuple>
#include <utility>

#include "metrics/variation.h"

namespace prof {
namespace {

/// It has the type of the inputs, and the counter's name after "sm__ops_path_tensor_".
using TensorCounter = std::pair<const char*, const char*>;

// In each list, a chip has some of the counters, and none that count the same operations twice.

/// The tensor roofline's section has these. They count all instructions, which takes a pass for each type.
constexpr TensorCounter kAllOperations[] = {
    {"FP64", "src_fp64"},        {"TF32", "src_tf32_dst_fp32"}, {"BF16", "src_bf16_dst_fp32"},
    {"FP16", "src_fp16"},        {"FP16", "src_fp16_dst_fp16"}, {"FP16", "src_fp16_dst_fp32"},
    {"FP8", "src_fp8"},          {"FP8", "src_fp8_dst_fp32"},   {"FP8 or narrower", "src_fp4_fp6_fp8_dst_fp32"},
    {"FP4", "src_fp4_dst_fp32"}, {"INT8", "src_int8"},
};

/// The default set has these. They count the commonest instructions, and on Hopper fit into the passes that it takes
/// anyway.
constexpr TensorCounter kDenseOperations[] = {
    {"BF16", "src_bf16_dst_fp32_sparsity_off"},
    {"FP16", "src_fp16_dst_fp32_sparsity_off"},
    {"FP8", "src_fp8_sparsity_off"},
    {"BF16", "op_hmma_src_bf16_dst_fp32_sparsity_off"},
    {"BF16", "op_hgmma_src_bf16_dst_fp32_sparsity_off"},
    {"FP16", "op_hgmma_src_fp16_sparsity_off"},
    {"TF32", "op_hgmma_src_tf32_dst_fp32_sparsity_off"},
    {"BF16", "op_utchmma_src_bf16_dst_fp32_sparsity_off"},
    {"FP16", "op_utchmma_src_fp16_dst_fp32_sparsity_off"},
    {"FP8 or narrower", "op_utcqmma_src_fp4_fp6_fp8_dst_fp32_sparsity_off"},
};

std::map<std::string, double> operations_by_type(const Result& result, std::span<const TensorCounter> counters) {
  std::map<std::string, double> by_type;
  for (const auto& [type, counter] : counters)
    by_type[type] += result.number(fmt::format("sm__ops_path_tensor_{}.sum", counter)).value_or(0);
  return by_type;
}

/// Returns the operations that a Hopper SM can do in a cycle, if the launch did them without wgmma.
std::optional<double> peak_missed_by_mma(const Result& result, const std::string& type) {
  constexpr std::tuple<const char*, const char*, double> kPeaks[] = {
      {"BF16", "bf16_dst_fp32", 4096}, {"FP16", "fp16", 4096}, {"TF32", "tf32_dst_fp32", 2048}};
  for (const auto& [name, counter, peak] : kPeaks) {
    // Only Hopper has these counters.
    const auto by_wgmma = result.number(fmt::format("sm__ops_path_tensor_op_hgmma_src_{}_sparsity_off.sum", counter));
    if (type == name && by_wgmma == 0.0) return peak;
  }
  return std::nullopt;
}

}  // namespace

std::string TensorWork::describe_rate() const {
  const double tera = flop_per_second / 1e12;
  return fmt::format("{:.{}f} {}", tera, tera < 10 ? 2 : 0, type == "INT8" ? "TOP/s" : "TFLOP/s");
}

std::optional<double> tensor_pipe_pct(const Result& result) {
  // Ada has both counters, and its SM throughput goes by the second version.
  const auto second = result.number("sm__pipe_tensor_cycles_active_v2.avg.pct_of_peak_sustained_elapsed");
  return second ? second : result.number("sm__pipe_tensor_cycles_active.avg.pct_of_peak_sustained_elapsed");
}

std::optional<TensorWork> tensor_work_of(const Result& result) {
  const double duration_ns = result.number(kDurationMetric).value_or(0);
  const double busy_pct = tensor_pipe_pct(result).value_or(0);
  if (duration_ns <= 0 || busy_pct <= 0 || was_time_sliced(result) || !has_comparable_counters(result))
    return std::nullopt;
  std::map<std::string, double> by_type = operations_by_type(result, kAllOperations);
  for (const auto& [type, count] : operations_by_type(result, kDenseOperations))
    by_type[type] = std::max(by_type[type], count);
  double flop = 0;
  for (const auto& [type, count] : by_type) flop += count;
  if (!(flop > 0)) return std::nullopt;
  const auto most = std::ranges::max_element(by_type, {}, [](const auto& entry) { return entry.second; });
  // An active tensor pipe works at its peak, except that Hopper's does only a half to two thirds of it for an mma.
  TensorWork work{most->first, 1e9 * flop / duration_ns, busy_pct / 100, flop};
  const auto peak = peak_missed_by_mma(result, work.type);
  const double cycles = result.number("sm__cycles_elapsed.sum").value_or(0);
  if (peak && cycles > 0 && flop / (*peak * cycles) < work.share_of_peak) {
    work.share_of_peak = flop / (*peak * cycles);
    work.lacks_wgmma = true;
  }
  return work;
}

std::vector<RooflinePoint> roofline_points(const Result& result) {
  const auto number = [&](const std::string& name) { return result.number(name).value_or(0); };
  const double bandwidth = number("derived__dram_peak_bytes_per_second");
  std::vector<RooflinePoint> points;
  if (was_time_sliced(result) || !has_comparable_counters(result)) return points;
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
