#pragma once

#include "communicator/network/rendezvous.h"

namespace prof {

/// Starts lib/prof/prof-relay on the listener, and returns false if that fails. Call it before Program::adopt_orphans.
bool start_relay(const Descriptor& listener, const TcpAddress& head, const JobKeys& keys);

}  // namespace prof
