#pragma once

#include <unistd.h>

#include <string>
#include <utility>

#include "model/clock.h"

namespace prof {

/// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() {
    if (fd_ >= 0) close(fd_);
  }

  int get() const { return fd_; }
  explicit operator bool() const { return fd_ >= 0; }

 private:
  int fd_ = -1;
};

/// Throws a CommunicatorError that says what failed, and errno's reason.
[[noreturn]] void throw_errno(const std::string& what);

/// False if the deadline passes first.
bool wait_readable(int fd, Instant deadline);

}  // namespace prof
