#pragma once

#include <memory>
#include <string>

#include "communicator/communicator.h"
#include "communicator/descriptor.h"

// These links stay within one node, and go through shared memory. shmem_channel.h has the layout.
namespace prof {

/// Returns a name that no other hub has or can guess.
std::string unique_shmem_name();

std::unique_ptr<Hub> listen_shmem(const std::string& name);
/// The listener comes from `listen_local`.
std::unique_ptr<Hub> listen_shmem(Descriptor listener);

/// With this deadline, a link's `receive` only arms the descriptor, for another thread that is waiting on it.
inline constexpr Instant kOnlyPrepare = Instant::min();

/// Throws CommunicatorError. One thread at a time may send on this link, also while another receives.
std::unique_ptr<Link> connect_shmem(const std::string& name, Instant deadline);

}  // namespace prof
