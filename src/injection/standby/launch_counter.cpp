#include "injection/standby/launch_counter.h"

#include <algorithm>

#include "base/text.h"

namespace prof {
namespace {

constexpr size_t kMostKernels = 65536;
constexpr size_t kMostRecurringKernels = 1024;
constexpr size_t kTimedSteps = 9;
/// With no step to go by, a launch counts as recent for this many more.
constexpr uint64_t kRecentLaunches = 4096;

}  // namespace

LaunchCounter::Kernel& LaunchCounter::kernel_of(const LaunchCall& launch, const char* symbol) {
  if (const auto known = by_handle_.find(launch.function); known != by_handle_.end()) return *known->second;
  if (kernels_.size() >= kMostKernels || by_handle_.size() >= kMostKernels) {
    last_kernel_ = nullptr;
    by_handle_.clear();
    kernels_.clear();
  }
  const std::string_view name = symbol != nullptr ? symbol : "";
  const uint64_t hash = stable_hash(name);
  Kernel& kernel = kernels_.try_emplace(hash, Kernel{{hash}, abridged(name, 4096)}).first->second;
  return *(by_handle_[launch.function] = &kernel);
}

void LaunchCounter::add(const LaunchCall& launch, const char* symbol, bool makes_nccl_calls) {
  const Instant now = Clock::now();
  const std::lock_guard lock(mutex_);
  Kernel& kernel = kernel_of(launch, symbol);
  ++kernel.count.launches;
  kernel.latest = ++launches_;
  last_kernel_ = &kernel;
  last_launch_at_ = now;
  if (makes_nccl_calls) last_nccl_launch_ = launches_;
  const uint64_t shape = launch.graph != nullptr ? reinterpret_cast<uintptr_t>(launch.graph) : launch.grid.volume();
  if (const auto place = steps_.add(hash_pair(kernel.count.kernel, shape))) time_step(*place, now);
}

void LaunchCounter::time_step(const Place& place, Instant now) {
  // The model follows the outermost loop that it can. So it stays in a shorter one only if the job has moved on to it.
  constexpr uint64_t kLapsOfANewStep = 8;
  const bool is_inner = timed_step_ && place.step->size() < timed_step_->size() && place.laps < kLapsOfANewStep;
  if (place.index != 0 || is_inner) return;
  if (timed_step_ == place.step) {
    if (step_times_.size() == kTimedSteps) step_times_.pop_front();
    step_times_.push_back(now - step_began_);
  } else {
    timed_step_ = place.step;
    step_times_.clear();
  }
  step_began_ = now;
}

void LaunchCounter::forget_handles() {
  const std::lock_guard lock(mutex_);
  by_handle_.clear();
}

KernelCount LaunchCounter::count_of(const LaunchCall& launch, const char* symbol) {
  const std::lock_guard lock(mutex_);
  return kernel_of(launch, symbol).count;
}

bool LaunchCounter::is_recent(uint64_t launch) const {
  // The longest step that is known may be an inner loop, with some other launches around it.
  const uint64_t span =
      steps_.longest_step() > 0 ? std::max<uint64_t>(4 * steps_.longest_step(), 256) : kRecentLaunches;
  return launch != 0 && launches_ - launch < span;
}

bool LaunchCounter::makes_nccl_calls() const {
  const std::lock_guard lock(mutex_);
  return is_recent(last_nccl_launch_);
}

std::vector<KernelCount> LaunchCounter::recurring_kernels() const {
  const std::lock_guard lock(mutex_);
  std::vector<KernelCount> counts;
  for (const auto& [hash, kernel] : kernels_) {
    const bool is_in_step = steps_.longest_step() == 0 || launches_ - kernel.latest < steps_.longest_step();
    if (kernel.count.launches > 1 && is_recent(kernel.latest) && is_in_step) counts.push_back(kernel.count);
  }
  std::ranges::sort(counts, {}, &KernelCount::kernel);  // So that all ranks keep the same ones.
  counts.resize(std::min(counts.size(), kMostRecurringKernels));
  return counts;
}

RankPosition LaunchCounter::position() const {
  const std::lock_guard lock(mutex_);
  RankPosition position{.launches = launches_, .quiet_s = to_seconds(Clock::now() - last_launch_at_)};
  if (last_kernel_ != nullptr) position.last_kernel = last_kernel_->symbol;
  std::vector<Duration> times(step_times_.begin(), step_times_.end());
  std::ranges::sort(times);
  if (!times.empty()) position.step_s = to_seconds(times[times.size() / 2]);
  return position;
}

}  // namespace prof
