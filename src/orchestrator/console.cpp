#include "orchestrator/console.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <iostream>

#include "model/text.h"

namespace prof {

void Console::direct_to(const std::string& destination) {
  destination_ = destination;
  if (destination == "stdout") return;
  if (destination != "stderr") {
    // Appending, so that ranks which share a log do not write over each other.
    log_ = Descriptor(open(destination.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_CLOEXEC, 0666));
    if (!log_) throw std::runtime_error("Cannot write the log file " + destination + ": " + std::strerror(errno) + ".");
  }
  fd_ = log_ ? log_.get() : STDERR_FILENO;
}

void Console::say(const Notice& notice) {
  note(notice.level);
  const bool is_error = notice.level > Notice::Level::kWarning;
  const char* prefix = notice.level == Notice::Level::kInfo ? "==PROF== " : "==WARNING== ";
  // In one write, so that the lines of several ranks do not mix. A closed output is no reason to stop profiling.
  const std::string line = (is_error ? "==ERROR== " : prefix) + printable(notice.text) + "\n";
  const auto write_to = [&](int fd) { [[maybe_unused]] const ssize_t written = write(fd, line.data(), line.size()); };
  if (!quiet_) write_to(fd_);
  if (is_error && (quiet_ || fd_ == log_.get())) write_to(STDERR_FILENO);
}

std::ostream& Console::results() {
  if (!log_) return destination_ == "stdout" ? std::cout : std::cerr;
  if (!log_stream_.is_open()) log_stream_.open("/proc/self/fd/" + std::to_string(log_.get()), std::ios::app);
  return log_stream_;
}

void Console::flush_results() {
  if (!results().flush()) throw std::runtime_error("Cannot write the results to " + destination_ + ".");
}

void Console::note(Notice::Level level) { worst_ = std::max(worst_, level); }

int Console::exit_status() const {
  if (worst_ == Notice::Level::kError) return kExitError;
  return worst_ == Notice::Level::kDegraded ? kExitDegraded : 0;
}

}  // namespace prof
