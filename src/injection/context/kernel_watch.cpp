#include "injection/context/kernel_watch.h"

#include <utility>

namespace prof {
namespace {

/// A host that is this far ahead loses little by our watching only the oldest kernels and the newest.
constexpr size_t kMostKernels = 64;

}  // namespace

void KernelWatch::add(const std::string& kernel, CUstream stream) {
  if (kernels_.size() == kMostKernels) kernels_.pop_back();
  oldest_is_new_ = oldest_is_new_ || kernels_.empty();
  CudaEvent ended = make_event(CU_EVENT_DISABLE_TIMING);
  PROF_CALL(cuEventRecord, ended.get(), stream);
  kernels_.push_back({kernel, std::move(ended)});
}

bool KernelWatch::update() {
  while (!kernels_.empty() && api().cuEventQuery(kernels_.front().ended.get()) != CUDA_ERROR_NOT_READY) {
    kernels_.pop_front();
    oldest_is_new_ = true;
  }
  return std::exchange(oldest_is_new_, false);
}

}  // namespace prof
