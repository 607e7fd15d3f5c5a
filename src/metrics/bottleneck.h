#pragma once

#include <optional>
#include <string>

#include "metrics/advice.h"
#include "metrics/kernel_traits.h"
#include "metrics/roofline.h"

namespace prof {

/// A unit that is this busy limits a kernel.
inline constexpr double kSaturatedPct = 60;

/// How busy a kernel keeps the GPU's units, in percent of their peaks. Counters give these, and so do samples.
struct Throughputs {
  double sm = 0;      ///< This is the busiest of the SMs' pipes and schedulers.
  double memory = 0;  ///< This is the busiest level of the memory system.
  double dram = 0;
  double l2 = 0;
  std::optional<double> tensor;
  std::optional<TensorWork> tensor_work;
  std::string busiest_pipe;  ///< It reads "FP32" or the like, or is empty if that is not known.
  std::optional<double> duration_ns;
  bool predates_hopper = false;  ///< The GPU is known to be older than Hopper.

  /// Returns the share of the time that would be saved if the busiest unit came as near its peak as any kernel does.
  double headroom() const;
};

/// Says which unit limits a kernel that does not communicate, or that none does, and what to do about it.
Advice find_bottleneck(const KernelTraits& traits, const Throughputs& of);

}  // namespace prof
