#pragma once

#include <memory>

#include "communicator/communicator.h"

namespace prof {

/// Makes each `prof` behind a node's relay a link of its own, beside those that are connected directly.
/// What is sent to a node leaves as one bundle, when the hub is next asked for an event and has none at hand.
std::unique_ptr<Hub> unbundle(std::unique_ptr<Hub> connections);

}  // namespace prof
