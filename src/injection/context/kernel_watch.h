#pragma once

#include <deque>
#include <string>

#include "injection/cuda/kernel_timer.h"

namespace prof {

/// Knows which selected communication kernel has yet to end, measured or not. If its peer dies it never will, and
/// the head can then end the job instead of leaving it to hang.
class KernelWatch {
 public:
  /// Straight after the kernel's launch.
  void add(const std::string& kernel, CUstream stream);
  bool empty() const { return kernels_.empty(); }
  /// Forgets the kernels that have ended. True if the oldest is now another one, or there is none.
  bool update();
  const std::string& oldest() const { return kernels_.front().name; }

 private:
  struct Kernel {
    std::string name;
    CudaEvent ended;
  };

  std::deque<Kernel> kernels_;
  bool oldest_is_new_ = false;
};

}  // namespace prof
