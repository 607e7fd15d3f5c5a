#include "injection/context/hang_watch.h"

#include <utility>

namespace prof {
namespace {

/// Where the host is further ahead of the GPU than this, only the oldest kernels and the newest are followed.
constexpr size_t kMostKernels = 64;

}  // namespace

void HangWatch::expect(const std::string& kernel, CUstream stream) {
  poll();
  expected_ = {kernel, stream};
  if (kernels_.empty()) activity_.kernel_began(context_, Activity::Watch::kCommunicating, kernel);
}

void HangWatch::launch_returned() {
  const auto launched = std::exchange(expected_, std::nullopt);
  if (!launched) return;
  if (kernels_.size() == kMostKernels) kernels_.pop_back();
  oldest_is_new_ = oldest_is_new_ || kernels_.empty();
  kernels_.push_back({launched->first, gpu_.mark(launched->second)});
  poll();
}

void HangWatch::poll() {
  while (!kernels_.empty() && kernels_.front().has_ended()) {
    kernels_.pop_front();
    oldest_is_new_ = true;
  }
  if (!std::exchange(oldest_is_new_, false)) return;
  if (kernels_.empty()) return activity_.kernel_ended(context_, Activity::Watch::kCommunicating);
  activity_.kernel_began(context_, Activity::Watch::kCommunicating, kernels_.front().name);
}

}  // namespace prof
