#pragma once

#include <string_view>

#include "model/message.h"

namespace prof {

/// Exit statuses of our own. A program that fails passes on its own.
inline constexpr int kExitError = 1;
inline constexpr int kExitDegraded = 3;

/// The tool's own lines. They share standard output with the program, unless that is reserved for JSON.
class Console {
 public:
  void use_standard_error() { fd_ = 2; }

  void say(const Notice& notice);
  void info(std::string text) { say({Notice::Level::kInfo, std::move(text)}); }
  void warn(std::string text) { say({Notice::Level::kWarning, std::move(text)}); }
  void error(std::string text) { say({Notice::Level::kError, std::move(text)}); }

  /// Counts a notice that another `prof` has printed.
  void note(Notice::Level level);
  /// What the notices so far call for.
  int exit_status() const;

 private:
  int fd_ = 1;
  Notice::Level worst_ = Notice::Level::kInfo;
};

}  // namespace prof
