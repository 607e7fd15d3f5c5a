#pragma once

#include <deque>
#include <optional>
#include <string>

#include "injection/seam/activity.h"
#include "injection/seam/gpu_context.h"

namespace prof {

/// Follows a context's selected kernels that wait for other ranks, measured or not, and names the oldest in the
/// heartbeats. If its peer dies such a kernel never ends, and the head can then end the job instead of letting it hang.
class HangWatch {
 public:
  HangWatch(GpuContext& gpu, Activity& activity, uint32_t context)
      : gpu_(gpu), activity_(activity), context_(context) {}

  /// Called before the kernel's launch, which may itself block. `launch_returned` has to follow.
  void expect(const std::string& kernel, CUstream stream);
  bool is_expecting() const { return expected_.has_value(); }
  void launch_returned();
  /// Forgets the kernels that have ended.
  void poll();

 private:
  struct Kernel {
    std::string name;
    std::function<bool()> has_ended;
  };

  GpuContext& gpu_;
  Activity& activity_;
  uint32_t context_;
  std::optional<std::pair<std::string, CUstream>> expected_;
  std::deque<Kernel> kernels_;
  bool oldest_is_new_ = false;
};

}  // namespace prof
