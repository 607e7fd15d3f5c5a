#pragma once

#include <csignal>
#include <optional>

#include "communicator/descriptor.h"

namespace prof {

/// Turns signals into events for the main loop. Make it before any thread, so that all of them inherit the mask.
class Signals {
 public:
  struct Received {
    int number = 0;
    bool from_terminal = false;  ///< The terminal has then sent it to the program too.

    bool asks_to_stop() const { return number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT; }
  };

  Signals();

  int descriptor() const { return fd_.get(); }
  std::optional<Received> next();
  /// Discards signals up to one that asks to stop, and returns its number, or 0 if there is none.
  int stop_request();
  /// Returns the mask that `prof` was started with, which its children should get.
  const sigset_t& original_mask() const { return original_; }
  bool inherited_ignoring_interrupts() const { return ignoring_interrupts_; }
  /// Lets signals act again, so that printing can be interrupted.
  void restore();

 private:
  sigset_t original_{};
  bool ignoring_interrupts_ = false;
  Descriptor fd_;
};

}  // namespace prof
