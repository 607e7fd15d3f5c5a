#pragma once

#include <cuda.h>

#include "injection/seam/sampler.h"

namespace prof {

/// Counts how often each instruction runs, with CUPTI's SASS metrics. They patch the kernel, which then runs far
/// slower.
class InstructionCounter : public Sampler {
 public:
  InstructionCounter(CUcontext context, int device, std::string chip)
      : context_(context), device_(device), chip_(std::move(chip)) {}

  std::vector<Metric> metrics() const override;
  bool adapts() const override { return false; }
  bool breaks_graphs() const override { return true; }
  void start(double span_ns) override;
  Reading stop() override;
  void release() noexcept override;

 private:
  CUcontext context_;
  int device_;
  std::string chip_;
  uint64_t warps_id_ = 0;
};

}  // namespace prof
