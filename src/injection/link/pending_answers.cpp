#include "injection/link/pending_answers.h"

#include <utility>

namespace prof {

uint64_t PendingAnswers::expect() {
  const std::lock_guard lock(mutex_);
  waits_[++last_ticket_] = {};
  return last_ticket_;
}

bool PendingAnswers::has_news(uint64_t ticket) {
  const std::lock_guard lock(mutex_);
  const Wait& wait = waits_.at(ticket);
  return wait.answer || wait.yield;
}

std::optional<PendingAnswers::Answer> PendingAnswers::await(uint64_t ticket, Instant deadline,
                                                            const std::function<void()>& yield) {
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

void PendingAnswers::deliver(uint64_t ticket, Answer answer) {
  const std::lock_guard lock(mutex_);
  if (const auto wait = waits_.find(ticket); wait != waits_.end()) wait->second.answer = std::move(answer);
  changed_.notify_all();
}

bool PendingAnswers::request_yield(uint64_t ticket) {
  const std::lock_guard lock(mutex_);
  const auto wait = waits_.find(ticket);
  if (wait == waits_.end()) return false;
  wait->second.yield = true;
  changed_.notify_all();
  return true;
}

void PendingAnswers::stop() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  changed_.notify_all();
}

}  // namespace prof
