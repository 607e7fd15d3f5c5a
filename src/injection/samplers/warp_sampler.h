#pragma once

#include <cuda.h>

#include <map>
#include <memory>

#include "injection/seam/sampler.h"
#include "model/settings.h"

namespace prof {

/// Samples where warps are and why they wait, with CUPTI's PC sampling.
///
/// Once any profiler has run in a process, CUPTI learns a kernel's addresses at its next launch or never. So this has
/// to be a result's first pass.
class WarpSampler : public Sampler {
 public:
  WarpSampler(CUcontext context, const Sampling& options);
  ~WarpSampler() override;

  std::vector<Metric> metrics() const override;
  bool adapts() const override { return !options_.warp_interval; }
  bool breaks_graphs() const override { return false; }
  void start(double span_ns) override;
  Reading stop() override;
  void release() noexcept override;

 private:
  struct Buffer;

  void list_reasons();
  void configure();

  CUcontext context_;
  Sampling options_;
  uint32_t exponent_ = 0;
  std::map<uint32_t, std::string> reasons_;
  std::unique_ptr<Buffer> cupti_buffer_;
};

}  // namespace prof
