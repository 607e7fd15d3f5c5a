#pragma once

#include <functional>
#include <map>
#include <optional>
#include <variant>

#include "injection/support/mutex.h"
#include "protocol/agent.h"

namespace prof {

/// Brings each of `prof`'s answers to the thread that asked, by the question's ticket. Any thread may use it.
class PendingAnswers {
 public:
  using Answer = std::variant<Release, ResumeState>;

  /// Returns the ticket for a new question. `await` has to follow.
  uint64_t expect();
  /// True if `await` would have something to do at once.
  bool has_news(uint64_t ticket);
  /// Returns nothing after the deadline or `stop`. Meanwhile it calls `yield` whenever the gate asks for the counters.
  std::optional<Answer> await(uint64_t ticket, Instant deadline, const std::function<void()>& yield);

  void deliver(uint64_t ticket, Answer answer);
  /// Returns false if no thread is waiting with that ticket.
  bool request_yield(uint64_t ticket);
  /// Ends all waits, now and later.
  void stop();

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
