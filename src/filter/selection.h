#pragma once

#include <optional>

#include "filter/nvtx_expression.h"
#include "filter/pattern.h"
#include "model/launch.h"
#include "model/settings.h"

namespace prof {

/// The filters of a run: which launches are profiled, and which of those are gated.
class Selection {
 public:
  enum class Gating { kNone, kByKernel, kFirm };

  /// Throws std::invalid_argument if a filter is malformed.
  explicit Selection(const Settings& settings);

  bool passes(const KernelName& name) const { return !kernel_ || kernel_->matches(name.function); }
  bool uses_nvtx() const { return !nvtx_.empty(); }
  bool passes(const NvtxView& ranges) const { return nvtx_.passes(ranges); }
  Gating gating(const NvtxView& ranges) const;

  /// False if -k matches none of the names that NCCL is known to give its kernels.
  bool may_select_nccl() const;

 private:
  std::optional<Pattern> kernel_;
  NvtxFilter nvtx_;
  NvtxFilter lockstep_nvtx_;
  bool lockstep_;
  bool mentions_nccl_;
};

/// -s and -c: which of the launches that pass the filters open a result.
class Quota {
 public:
  explicit Quota(const Settings& settings) : skip_(settings.launch_skip), left_(settings.launch_count) {}

  /// Counts a launch. True if -s skips it.
  bool skips() {
    if (skip_ == 0) return false;
    --skip_;
    return true;
  }
  bool exhausted() const { return left_ == 0U; }
  /// False if another thread took the last one.
  bool take() {
    if (exhausted()) return false;
    if (left_) --*left_;
    return true;
  }

 private:
  uint64_t skip_;
  std::optional<uint64_t> left_;
};

}  // namespace prof
