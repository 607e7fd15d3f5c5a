#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace prof {

/// Returns how much more memory the process could take before the machine, or its control group, runs out.
uint64_t host_room_bytes();

/// Allocates buffers of those sizes and touches their pages, on several threads. A copy into untouched memory would
/// spend most of its time on page faults.
std::vector<std::unique_ptr<char[]>> allocate_paged_in(std::span<const size_t> sizes);

}  // namespace prof
