#pragma once

#include <fstream>
#include <optional>
#include <string>

#include "base/descriptor.h"
#include "orchestrator/console/line_writer.h"
#include "protocol/message.h"

namespace prof {

/// Exit statuses of our own. A program that fails passes on its own.
inline constexpr int kExitError = 1;
inline constexpr int kExitDegraded = 3;

/// The tool's own output: its lines, and the pages. By default both share standard output with the program.
class Console {
 public:
  /// --log-file: "stdout", "stderr", or a file to overwrite. Throws std::runtime_error.
  void direct_to(const std::string& destination);
  /// Leaves the destination to a page that a program will read. Lines go to standard error.
  void reserve_for_results() { fd_ = STDERR_FILENO; }
  /// Only errors are said, on standard error.
  void be_quiet() { quiet_ = true; }

  /// From now on no line waits for its reader. Call it after Signals has been made, as it starts a thread.
  void stop_waiting() { writer_.emplace(); }
  /// Waits until all lines have been written, and has later ones wait again.
  void catch_up();

  void say(const Notice& notice);
  void info(std::string text) { say({Notice::Level::kInfo, std::move(text)}); }
  void warn(std::string text) { say({Notice::Level::kWarning, std::move(text)}); }
  void error(std::string text) { say({Notice::Level::kError, std::move(text)}); }

  /// On standard error, whatever --quiet and --log-file say.
  static void insist(const std::string& text);

  std::ostream& results();
  /// Throws std::runtime_error if they could not all be written.
  void flush_results();

  /// Counts a notice that another `prof` has printed.
  void note(Notice::Level level);
  /// What the notices so far call for.
  int exit_status() const;

 private:
  std::string destination_ = "stdout";
  Descriptor log_;
  std::ofstream log_stream_;
  std::optional<LineWriter> writer_;
  int fd_ = STDOUT_FILENO;
  bool quiet_ = false;
  Notice::Level worst_ = Notice::Level::kInfo;
};

}  // namespace prof
