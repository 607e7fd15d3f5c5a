#pragma once

#include <string>

#include "base/clock.h"
#include "base/descriptor.h"

namespace prof {

/// Throws a CommunicatorError that says what failed, and errno's reason.
[[noreturn]] void throw_errno(const std::string& what);

/// Returns false if the deadline passes first.
bool wait_readable(int fd, Instant deadline);

}  // namespace prof
