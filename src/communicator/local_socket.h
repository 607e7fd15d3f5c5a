#pragma once

#include <string>

#include "communicator/descriptor.h"

// These Unix sockets are in Linux's abstract namespace, so they leave nothing behind however their owner ends.
// They have no file permissions, so both ends check the other's user.
namespace prof {

/// Returns an invalid descriptor if another socket has the name.
Descriptor listen_local(const std::string& name);
/// Returns an invalid descriptor if no process of this user is waiting.
Descriptor accept_local(int listener);
/// Throws CommunicatorError.
Descriptor connect_local(const std::string& name, Instant deadline);

void send_descriptor(int socket, int fd);
/// Returns an invalid descriptor if none has come.
Descriptor receive_descriptor(int socket);

}  // namespace prof
