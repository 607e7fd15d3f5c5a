#include "communicator/descriptor.h"

#include <poll.h>

#include <cerrno>
#include <cstring>

#include "communicator/communicator.h"

namespace prof {

void throw_errno(const std::string& what) { throw CommunicatorError(what + ": " + std::strerror(errno)); }

bool wait_readable(int fd, Instant deadline) {
  pollfd request{.fd = fd, .events = POLLIN};
  int ready = 0;
  do {
    ready = poll(&request, 1, milliseconds_until(deadline));
  } while (ready < 0 && errno == EINTR);
  return ready > 0;
}

}  // namespace prof
