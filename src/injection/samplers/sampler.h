#pragma once

#include <optional>
#include <string>
#include <vector>

#include "injection/cuda/api.h"
#include "model/result.h"

namespace prof {

/// A way of measuring that takes a pass of its own, in which the range profiler is off. It never makes a launch
/// block. It is started and stopped on a drained context, and failures throw std::runtime_error.
class Sampler {
 public:
  struct Reading {
    std::vector<Metric> metrics;
    std::vector<FunctionCounts> code;
    std::vector<Timeline> timelines;
    /// If set, the launch was too long for the interval, and this says so. Timelines may have its first part.
    std::string overflow;
  };

  Sampler() = default;
  Sampler(const Sampler&) = delete;
  Sampler& operator=(const Sampler&) = delete;
  virtual ~Sampler() = default;

  /// With no values.
  virtual std::vector<Metric> metrics() const = 0;
  /// Whether it suits its interval to a launch's length, so that a pass which overflows is worth another.
  virtual bool adapts() const = 0;
  /// While such a probe is on, a graph's launch skips kernels.
  virtual bool breaks_graphs() const = 0;
  /// `span_ns` is how long the launch takes, or 0.
  virtual void start(double span_ns) = 0;
  virtual Reading stop() = 0;
  /// Has to follow `start`, also if anything has failed.
  virtual void release() noexcept = 0;
};

}  // namespace prof
