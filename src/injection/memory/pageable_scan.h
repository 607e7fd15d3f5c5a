#pragma once

#include <span>
#include <string>

#include "injection/cuda/driver_calls.h"
#include "injection/memory/memory_map.h"

// With HMM, and on Grace, a kernel can write any memory of the process. A snapshot holds none of that, so a replay
// would write it again and again.
namespace prof {

bool reaches_pageable_memory(int device);

/// Whether some argument is itself an address in ordinary host memory.
bool is_given_host_memory(const MemoryMap& memory, std::span<const LaunchCall> kernels);

/// Reads the kernels' arguments, their modules' variables and, whole, every allocation that those lead to. Returns why
/// that does not show the kernels to stay out of ordinary host memory; empty if it does.
/// The process has to stand still, and the stream to be one that waits for nothing.
std::string search_for_host_addresses(const MemoryMap& memory, std::span<const LaunchCall> kernels,
                                      std::vector<Extent> variables, CUstream stream);

inline constexpr const char* kReachesHostMemory = "it may write ordinary host memory, which cannot be saved";

}  // namespace prof
