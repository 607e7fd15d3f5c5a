#pragma once

#include <cstdint>

namespace prof {

/// The bytes that the process could still take before the machine, or its control group, runs out.
uint64_t host_room_bytes();

}  // namespace prof
