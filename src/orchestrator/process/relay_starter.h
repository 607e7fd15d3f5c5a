#pragma once

#include "communicator/network/rendezvous.h"

namespace prof {

/// A StartRelay that runs lib/prof/prof-relay. Call it before the program has been started.
bool start_relay(const Descriptor& listener, const TcpAddress& head, const JobKeys& keys);

}  // namespace prof
