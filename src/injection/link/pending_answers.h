#pragma once

#include <functional>
#include <map>
#include <optional>
#include <utility>
#include <variant>

#include "injection/support/mutex.h"
#include "protocol/agent.h"

namespace prof {

/// Brings each of `prof`'s answers to the thread that asked, by the question's ticket. Any thread may use it.
class PendingAnswers {
 public:
  using Answer = std::variant<Release, ResumeState>;

  /// Returns the ticket for a new question. `await` has to follow.
  uint64_t expect() {
    const std::lock_guard lock(mutex_);
    waits_[++last_ticket_] = {};
    return last_ticket_;
  }

  /// True if `await` would have something to do at once.
  bool has_news(uint64_t ticket) {
    const std::lock_guard lock(mutex_);
    const Wait& wait = waits_.at(ticket);
    return wait.answer || wait.yield;
  }

  /// Returns nothing after the deadline or `stop`. Meanwhile it calls `yield` whenever the gate asks for the counters.
  std::optional<Answer> await(uint64_t ticket, Instant deadline, const std::function<void()>& yield) {
    std::unique_lock lock(mutex_);
    Wait& wait = waits_.at(ticket);
    while (changed_.wait_until(lock, deadline, [&] { return wait.answer || wait.yield || stopped_; }) &&
           std::exchange(wait.yield, false)) {
      lock.unlock();
      yield();
      lock.lock();
    }
    return std::move(waits_.extract(ticket).mapped().answer);
  }

  void deliver(uint64_t ticket, Answer answer) {
    const std::lock_guard lock(mutex_);
    if (const auto wait = waits_.find(ticket); wait != waits_.end()) wait->second.answer = std::move(answer);
    changed_.notify_all();
  }

  /// Returns false if no thread is waiting with that ticket.
  bool request_yield(uint64_t ticket) {
    const std::lock_guard lock(mutex_);
    const auto wait = waits_.find(ticket);
    if (wait == waits_.end()) return false;
    wait->second.yield = true;
    changed_.notify_all();
    return true;
  }

  /// Lets the questions of the next capture wait again.
  void resume() {
    const std::lock_guard lock(mutex_);
    stopped_ = false;
  }

  /// Ends all waits, now and until `resume`.
  void stop() {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    changed_.notify_all();
  }

 private:
  struct Wait {
    std::optional<Answer> answer;
    bool yield = false;
  };

  Mutex mutex_{LockLevel::kLeaf};
  Condition changed_;
  uint64_t last_ticket_ = 0;
  std::map<uint64_t, Wait> waits_;
  bool stopped_ = false;
};

}  // namespace prof
