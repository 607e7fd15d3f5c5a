#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

namespace prof {

/// Returns how much more memory the process could take before the machine, or its control group, runs out.
uint64_t host_room_bytes();

/// Allocates buffers of those sizes and touches their pages, on several threads. A copy into untouched memory would
/// spend most of its time on page faults.
std::vector<std::unique_ptr<char[]>> allocate_paged_in(std::span<const size_t> sizes);

/// A program or library as it is loaded.
struct LoadedFile {
  std::string path;
  uintptr_t bias = 0;  ///< An address in memory, less this, is the address in the file.
};

/// Returns the file that holds the address, or an empty path. Unlike dladdr, it does not search the file's symbols.
LoadedFile loaded_file_at(uintptr_t address);

}  // namespace prof
