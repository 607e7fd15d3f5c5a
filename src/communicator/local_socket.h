#pragma once

#include <string>

#include "communicator/descriptor.h"

// Unix sockets in Linux's abstract namespace, which leave nothing behind however their owner ends.
// They have no file permissions, so both ends check the other's user.
namespace prof {

/// Invalid if another socket has the name.
Descriptor listen_local(const std::string& name);
/// Invalid if nobody of this user is waiting.
Descriptor accept_local(int listener);
/// Throws CommunicatorError.
Descriptor connect_local(const std::string& name, Instant deadline);

void send_descriptor(int socket, int fd);
/// Invalid if none has come.
Descriptor receive_descriptor(int socket);

}  // namespace prof
