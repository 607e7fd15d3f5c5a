#include "injection/support/api_pause.h"

#include "base/poll.h"
#include "injection/support/mutex.h"

namespace prof {
namespace {

constexpr Duration kBriefWait = std::chrono::seconds(2);

struct State {
  Mutex mutex{LockLevel::kLeaf};
  Condition changed;
  bool owned = false;
  Instant holds_until;
};

State& state() {
  static auto* const instance = new State();
  return *instance;
}

/// False if the standstill's time has run out first.
template <class Predicate>
bool wait(std::unique_lock<Mutex>& lock, Predicate is_ready) {
  while (!is_ready()) {
    const Instant until = state().holds_until;
    if (!state().changed.wait_until(lock, until, [&] { return is_ready() || state().holds_until != until; }))
      return false;
  }
  return true;
}

void hold_for(Duration duration) {
  state().holds_until = Clock::now() + duration;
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
  hold_for(limit_);
}

ApiPause::~ApiPause() {
  if (!owns_) return;
  const std::lock_guard lock(state().mutex);
  on_ = state().owned = false;
  state().changed.notify_all();
}

bool ApiPause::await_calls() const {
  return owns_ && poll_until([] { return calls_.load() == 0; }, kBriefWait);
}

void ApiPause::loosen() const {
  const std::lock_guard lock(state().mutex);
  if (owns_) hold_for(kBriefWait);
}

bool ApiPause::tighten() const {
  const std::lock_guard lock(state().mutex);
  if (!owns_ || !on_) return false;
  hold_for(limit_);
  return true;
}

}  // namespace prof
