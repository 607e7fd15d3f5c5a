#include "orchestrator/console/console.h"

#include <unistd.h>

#include <iostream>

#include "base/text.h"
#include "orchestrator/console/log_file.h"

namespace prof {

void Console::direct_to(const std::string& destination) {
  destination_ = destination;
  if (destination == "stdout") return;
  if (destination != "stderr") log_ = open_log_file(destination);
  fd_ = log_ ? log_.get() : STDERR_FILENO;
}

void Console::say(const Notice& notice) {
  const LogLevel mild = notice.level == Notice::Level::kInfo ? LogLevel::kInfo : LogLevel::kWarning;
  logger_.log(notice.level > Notice::Level::kWarning ? LogLevel::kError : mild, notice.text);
}

void Console::write(LogLevel level, std::string_view line) {
  const auto write_to = [&](int fd) { writer_ ? writer_->add(fd, line) : write_line(fd, line); };
  if (!quiet_) write_to(fd_);
  if (level == LogLevel::kError && (quiet_ || fd_ == log_.get())) write_to(STDERR_FILENO);
}

void Console::catch_up() {
  const uint64_t dropped = writer_ ? writer_->dropped() : 0;
  writer_.reset();
  if (dropped > 0) warn(counted(dropped, "line was", "lines were") + " left out, as the output was not being read.");
}

std::ostream& Console::results() {
  if (!log_) return destination_ == "stdout" ? std::cout : std::cerr;
  if (!log_stream_.is_open()) log_stream_.open("/proc/self/fd/" + std::to_string(log_.get()), std::ios::app);
  return log_stream_;
}

void Console::flush_results() {
  if (results().flush()) return;
  fd_ = STDERR_FILENO;  // The error message would be lost too.
  throw std::runtime_error("Cannot write the results to " + destination_ + ".");
}

}  // namespace prof
