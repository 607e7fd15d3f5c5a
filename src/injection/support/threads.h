#pragma once

#include <csignal>
#include <functional>

namespace prof {

/// Threads that start while one lives take none of the program's signals.
class SignalsBlocked {
 public:
  SignalsBlocked();
  SignalsBlocked(const SignalsBlocked&) = delete;
  SignalsBlocked& operator=(const SignalsBlocked&) = delete;
  ~SignalsBlocked();

 private:
  sigset_t previous_{};
};

/// Starts such a thread. The agent is never destroyed, so it is never joined.
void start_agent_thread(const char* name, std::function<void()> body);

}  // namespace prof
