#include "orchestrator/process/signals.h"

#include <sys/signalfd.h>

namespace prof {

Signals::Signals() {
  sigset_t watched;
  sigemptyset(&watched);
  for (const int number : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGPIPE, SIGXFSZ}) {
    // A signal that was set to be ignored, as by nohup, stays ignored.
    struct sigaction action {};
    sigaction(number, nullptr, &action);
    if (number == SIGINT) ignoring_interrupts_ = action.sa_handler == SIG_IGN;
    if (action.sa_handler != SIG_IGN || number == SIGCHLD || number == SIGINT) sigaddset(&watched, number);
  }
  std::signal(SIGCHLD, SIG_DFL);  // If ignored, the program's exit status would be lost.
  pthread_sigmask(SIG_BLOCK, &watched, &original_);
  fd_ = Descriptor(signalfd(-1, &watched, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!fd_) throw_errno("cannot watch for signals");
}

std::optional<Signals::Received> Signals::next() {
  signalfd_siginfo info{};
  if (read(fd_.get(), &info, sizeof info) != sizeof info) return std::nullopt;
  return Received{static_cast<int>(info.ssi_signo), info.ssi_code == SI_KERNEL};
}

int Signals::stop_request() {
  while (const auto signal = next()) {
    if (signal->asks_to_stop()) return signal->number;
  }
  return 0;
}

void Signals::restore() {
  while (next()) {
  }
  pthread_sigmask(SIG_SETMASK, &original_, nullptr);
}

}  // namespace prof
