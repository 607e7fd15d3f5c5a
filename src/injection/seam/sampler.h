#pragma once

#include <optional>
#include <string>
#include <vector>

#include "model/result.h"

namespace prof {

/// A way of measuring that takes a pass of its own, in which the range profiler is off: warp sampling, a timeline of
/// counters, or instruction counts. It never makes a launch block. It is started and stopped on a drained context, and
/// failures throw std::runtime_error.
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

  /// Returns the metrics that it gives, with no values.
  virtual std::vector<Metric> metrics() const = 0;
  /// True if it suits its interval to a launch's length, so that a pass which overflows is worth another.
  virtual bool adapts() const = 0;
  /// True if a graph's launch skips kernels while this sampler is on.
  virtual bool breaks_graphs() const = 0;
  /// `span_ns` is how long the launch takes, or 0 if that is not known.
  virtual void start(double span_ns) = 0;
  virtual Reading stop() = 0;
  /// Frees the hardware. It has to follow every `start`, even a failed one.
  virtual void release() noexcept = 0;
};

}  // namespace prof
