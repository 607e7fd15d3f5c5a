#include "injection/standby/start_hold.h"

namespace prof {

/// The head gives up on the search and on the set-up well before this.
constexpr Duration kLongestHold = std::chrono::seconds(30);

RankPosition StartHold::position() const {
  RankPosition position = launches_.position();
  position.calls = calls_.counts();
  return position;
}

void StartHold::report() {
  StartReport news{.position = position()};
  if (held_) news.hold = held_->kind;
  if (held_) news.next = held_->kernel;
  if (!launches_.makes_nccl_calls()) news.kernels = launches_.recurring_kernels();
  reported_launches_ = news.position.launches;
  send_(std::move(news));
}

void StartHold::seek() {
  const std::lock_guard lock(mutex_);
  is_settled_ = false;
  order_ = {};
  is_on_ = true;
  report();
}

void StartHold::follow(StartOrder order) {
  const std::lock_guard lock(mutex_);
  order_ = std::move(order);
  held_.reset();
  changed_.notify_all();
}

void StartHold::settle() {
  const std::lock_guard lock(mutex_);
  is_settled_ = true;
}

void StartHold::release() {
  const std::lock_guard lock(mutex_);
  is_on_ = false;
  held_.reset();
  changed_.notify_all();
}

bool StartHold::is_due(const Stop& stop) const {
  if (!is_on_ || is_settled_) return is_on_;
  if (!calls_.has_reached(order_.targets)) return false;
  if (stop.kind != StartReport::Hold::kKernel) return true;
  const auto& anchor = order_.anchor;
  return !launches_.makes_nccl_calls() &&
         (!anchor || (stop.kernel.kernel == anchor->kernel && stop.kernel.launches >= anchor->launches));
}

bool StartHold::hold_if_due(const Stop& stop) {
  const Instant deadline = Clock::now() + kLongestHold;
  std::unique_lock lock(mutex_);
  while (is_due(stop)) {
    if (!held_) {
      held_ = stop;
      if (!is_settled_) report();
    }
    if (!changed_.wait_until(lock, deadline, [&] { return !held_; })) return false;
  }
  return true;
}

void StartHold::report_progress() {
  const std::lock_guard lock(mutex_);
  if (is_on_ && !is_settled_ && launches_.position().launches != reported_launches_) report();
}

CUcontext StartHold::held_context() {
  const std::lock_guard lock(mutex_);
  return held_ ? held_->context : nullptr;
}

}  // namespace prof
