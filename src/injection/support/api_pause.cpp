#include "injection/support/api_pause.h"

#include "base/poll.h"
#include "injection/support/mutex.h"

namespace prof {
namespace {

constexpr Duration kShortTimeout = std::chrono::seconds(2);

struct State {
  Mutex mutex{LockLevel::kLeaf};
  Condition changed;
  bool owned = false;
  Instant deadline;
};

State& state() {
  static auto* const instance = new State();
  return *instance;
}

/// Returns false if the pause's deadline comes first. The deadline may move meanwhile.
template <class Predicate>
bool wait(std::unique_lock<Mutex>& lock, Predicate is_ready) {
  while (!is_ready()) {
    const Instant until = state().deadline;
    if (!state().changed.wait_until(lock, until, [&] { return is_ready() || state().deadline != until; })) return false;
  }
  return true;
}

void set_timeout(Duration duration) {
  state().deadline = Clock::now() + duration;
  state().changed.notify_all();
}

}  // namespace

void ApiPause::await() {
  if (!on_) return;
  std::unique_lock lock(state().mutex);
  if (!wait(lock, [] { return !on_; })) on_ = false;
}

void ApiPause::enter_call() {
  for (++calls_; on_; ++calls_) {
    --calls_;
    await();
  }
}

ApiPause::ApiPause(Duration limit) : limit_(limit) {
  std::unique_lock lock(state().mutex);
  if (!wait(lock, [] { return !state().owned; })) return;
  on_ = state().owned = owns_ = true;
  set_timeout(limit_);
}

ApiPause::~ApiPause() {
  if (!owns_) return;
  const std::lock_guard lock(state().mutex);
  on_ = state().owned = false;
  state().changed.notify_all();
}

bool ApiPause::await_calls() const {
  return owns_ && poll_until([] { return calls_.load() == 0; }, kShortTimeout);
}

void ApiPause::set_short_timeout() const {
  const std::lock_guard lock(state().mutex);
  if (owns_) set_timeout(kShortTimeout);
}

bool ApiPause::renew() const {
  const std::lock_guard lock(state().mutex);
  if (!owns_ || !on_) return false;
  set_timeout(limit_);
  return true;
}

}  // namespace prof
