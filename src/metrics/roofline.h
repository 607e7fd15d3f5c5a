#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/result.h"

namespace prof {

/// What the tensor cores did during one launch.
struct TensorWork {
  std::string type;  ///< Most of the operations had inputs of this type, such as "BF16".
  double flop_per_second = 0;
  /// This is relative to the peak for dense matrices, at the launch's own clock. CUPTI's own shares for the operations
  /// are half as large, as they assume sparse ones.
  double share_of_peak = 0;
  double flop = 0;
  bool lacks_wgmma = false;  ///< It ran on Hopper with the older mma instructions, which cannot reach the peak.

  /// Returns text such as "703 TFLOP/s".
  std::string describe_rate() const;
};

/// Returns the percentage of the launch's cycles in which the tensor pipe was active.
std::optional<double> tensor_pipe_pct(const Result& result);

/// Returns nothing if the tensor cores did nothing, or if the result lacks the metrics.
std::optional<TensorWork> tensor_work_of(const Result& result);

/// Where one kind of arithmetic lies under its roofline. Rates are per second, and all numbers are above 0.
struct RooflinePoint {
  std::string name;  ///< It reads "FP32", "FP64" or, for example, "BF16 tensor".
  double rate = 0;
  double peak = 0;
  double intensity = 0;  ///< It does this many operations for each byte of DRAM traffic.
  double bandwidth = 0;  ///< This is the DRAM's peak.
};

/// Returns a point for each kind of arithmetic that the launch did and the result has the metrics for. The one that is
/// nearest its peak comes first.
std::vector<RooflinePoint> roofline_points(const Result& result);

}  // namespace prof
