#pragma once

#include <fstream>
#include <optional>
#include <string>

#include "base/descriptor.h"
#include "base/log.h"
#include "orchestrator/console/line_writer.h"
#include "protocol/notice.h"

namespace prof {

/// Prints `prof`'s messages and pages. By default both share standard output with the program.
class Console {
 public:
  /// Applies --log-file, which is "stdout", "stderr" or a file to overwrite. Throws std::runtime_error.
  void direct_to(const std::string& destination);
  /// Sends messages to standard error, so that another program can parse the page.
  void reserve_for_results() { fd_ = STDERR_FILENO; }
  /// Applies --quiet: only errors are printed, on standard error.
  void be_quiet() { quiet_ = true; }

  /// Queues later messages, so that a slow reader cannot hold up the job. It starts a thread, so make Signals first.
  void stop_waiting() { writer_.emplace(); }
  /// Writes out the queued messages, and stops queueing.
  void catch_up();

  void say(const Notice& notice);
  void info(std::string text) { say({Notice::Level::kInfo, std::move(text)}); }
  void warn(std::string text) { say({Notice::Level::kWarning, std::move(text)}); }
  void error(std::string text) { say({Notice::Level::kError, std::move(text)}); }

  /// Prints to standard error, whatever --quiet and --log-file say.
  static void insist(const std::string& text) { log_to_stderr(LogLevel::kInfo, text); }

  /// Returns the stream for pages.
  std::ostream& results();
  /// Throws std::runtime_error if a page could not be written.
  void flush_results();

 private:
  void write(LogLevel level, std::string_view line);

  Logger logger_{[this](LogLevel level, std::string_view line) { write(level, line); }};
  std::string destination_ = "stdout";
  Descriptor log_;
  std::ofstream log_stream_;
  std::optional<LineWriter> writer_;
  int fd_ = STDOUT_FILENO;
  bool quiet_ = false;
};

}  // namespace prof
