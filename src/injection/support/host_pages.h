#pragma once

#include <memory>
#include <span>
#include <vector>

namespace prof {

/// Buffers of those sizes whose pages are already there. Most of the time of a copy into new memory goes on its page
/// faults, and several threads take those at once.
std::vector<std::unique_ptr<char[]>> allocate_paged_in(std::span<const size_t> sizes);

}  // namespace prof
